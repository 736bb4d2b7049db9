"""`hpcsuite compile`. Building everything for the host takes minutes, so scripts/check-install does that."""

import subprocess
from pathlib import Path

import pytest

import hpcsuite as package
from hpcsuite.cli.example import examples
from hpcsuite.cli.installation import KERNEL_OWNERS, programs_of
from tests.launching import assert_refused, command, environment, hpcsuite, succeed


@pytest.mark.parametrize(("on_gpu", "suffixes"), [(True, {".cu"}), (False, {".cu", ".cpp"})])
def test_no_kernel_file_is_forgotten(on_gpu, suffixes):
    files = {file.resolve() for file in Path(package.__file__).parent.rglob("*") if file.suffix in suffixes}
    listed = {program.path.resolve() for program in programs_of(KERNEL_OWNERS, on_gpu)}
    assert listed <= files
    not_for_the_host = {"dynamic_gpu.cu", "local_scan.cu", "compiler_check.cpp"}
    assert {file.name for file in files - listed} == (set() if on_gpu else not_for_the_host)


def test_refusals(tmp_path):
    assert_refused(hpcsuite("compile", "--architecture", "A100"), 2, "sm_80")
    assert_refused(hpcsuite("compile", "blast"), 2, "no workload 'blast'")
    (tmp_path / "file").touch()
    assert_refused(hpcsuite("compile", variables={"HPCSUITE_CACHE": str(tmp_path / "file" / "cache")}), 1, "Set HPCS")


@pytest.mark.gpu
def test_examples_compile_nothing_after_a_login_node_has(tmp_path):
    from hpcsuite.backend.gpu_probe import open_gpu

    cache = {"HPCSUITE_CACHE": str(tmp_path / "cache")}
    words = command("compile", "--architecture", f"sm_{open_gpu(0).architecture}")
    subprocess.run(words, env=environment(**cache, CUDA_VISIBLE_DEVICES=""), check=True, timeout=1800)
    compiled, late = set(tmp_path.glob("cache/*")), {}
    for name in examples():
        succeed("example", name, tmp_path / name)
        succeed("run", tmp_path / name / f"{name}.yaml", "--backend", "gpu", variables=cache)
        late[name] = set(tmp_path.glob("cache/*")) - compiled
        compiled |= late[name]
    assert not any(late.values()), late
    assert "GPU (sm_" in succeed("compile", variables=cache).stdout
    assert set(tmp_path.glob("cache/*")) == compiled
