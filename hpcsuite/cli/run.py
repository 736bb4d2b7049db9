"""hpcsuite run"""

import time
from argparse import Namespace

from hpcsuite.cli.job_options import output_of, request_of
from hpcsuite.driver.destination import FileDestination
from hpcsuite.driver.launcher import LAUNCHED
from hpcsuite.driver.progress import ConsoleReporter, format_duration
from hpcsuite.driver.run import run_job
from hpcsuite.driver.team import join_team


def execute(arguments: Namespace) -> None:
    start = time.perf_counter()
    request, output, reporter = request_of(arguments), output_of(arguments), ConsoleReporter()
    with join_team(modules_first=request.modules_that_fork()) as team:
        run_job(team, request, FileDestination(output, arguments.single_writer), reporter, LAUNCHED)
        if team.rank == 0:
            reporter.say(f"wrote {output} after {format_duration(time.perf_counter() - start)}")
