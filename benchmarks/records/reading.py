"""A report on one folder, in a process of its own. Prints its calls, CPU seconds, peak megabytes and error."""

import resource
import sys
import time

import cachemeter


def main(folder: str) -> None:
    start = time.process_time()
    report = cachemeter.read_report(folder)
    seconds = time.process_time() - start
    if report.skipped or not all(row.lost_usd.is_known for row in report.rows):
        raise SystemExit("some calls were skipped or not diagnosed, so the time says nothing")
    # On this traffic, `apply` saves just what was lost, so a scaled forecast can be checked against that.
    saved = sum(row.saved_usd.value for row in report.forecasts if row.change == "apply")
    error = (report.lost_usd.value - saved) / (report.spent_usd.value - report.lost_usd.value)
    print(report.total_calls, seconds, _peak_megabytes(), error)


def _peak_megabytes() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    with open("/proc/self/status") as status:  # Linux's `ru_maxrss` would include the parent's
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 2**10


if __name__ == "__main__":
    main(sys.argv[1])
