"""hpcsuite mummer"""

import sys
from argparse import Namespace
from functools import partial

from hpcsuite.cli.spelling import keys_spelled_as
from hpcsuite.cli.temporary_result import temporary_result
from hpcsuite.driver.preparation import Request
from hpcsuite.driver.printing import PrintDestination
from hpcsuite.driver.progress import ConsoleReporter
from hpcsuite.driver.run import run_job
from hpcsuite.driver.team import join_team
from hpcsuite.errors import HpcsuiteError, Interrupted
from hpcsuite.workloads.mem.layout import Layout
from hpcsuite.workloads.mem.workload import Mem


def execute(arguments: Namespace) -> None:
    printing = partial(Mem, layout=Layout(**arguments.layout), keeps_index=arguments.keeps_index)
    request = Request(arguments.job, (), arguments.backend, arguments.memory, printing)
    index_flag = "-load" if arguments.keeps_index else "-save"
    try:
        with (
            keys_spelled_as({"reference": "REFERENCE", "queries": "QUERY", "min_length": "-l", "index": index_flag}),
            join_team(modules_first=request.modules_that_fork()) as team,
            temporary_result(team) as path,
        ):
            run_job(team, request, PrintDestination(path, team), ConsoleReporter(status=sys.stderr))
    except Interrupted:
        raise HpcsuiteError("stopped on request; the output is incomplete") from None
