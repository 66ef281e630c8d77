"""Memory and latency under a backlog and over time. These read /proc, so they need Linux."""

import statistics
import time

from benchmarks.processes import memory_mb
from tests.support.waiting import eventually

_MOST_MB = 250
_FLAT = 1.2
_READ = "SELECT coalesce(sum(next_offset), 0) FROM costmeter.offsets"


def backlog(site):
    """One worker meets a backlog (--backlog). Its memory at the end is that of the first quarter."""
    with site.rig() as rig:
        count = rig.sizes.backlog
        rig.load.publish(count)
        worker = rig.start_worker()
        allowed_s = 60 + count / 1000
        eventually(lambda: rig.query(_READ)[0][0] >= count / 4, allowed_s, every_s=0.2)
        early_mb = memory_mb(worker.pid, peak=True)
        rig.settle(allowed_s)
        peak_mb = memory_mb(worker.pid, peak=True)
        summary = f"peak {early_mb:.0f} MB after a quarter, {peak_mb:.0f} MB at the end"
        assert peak_mb <= min(early_mb * _FLAT, _MOST_MB), summary
        return f"{summary}; {rig.audit()}"


def soak(site):
    """Steady load (--soak-s). Memory and latency in the last third are those of the first."""
    with site.rig() as rig:
        [worker] = rig.run(1)
        megabytes, waits_s, end = [], [], time.monotonic() + rig.sizes.soak_s
        while time.monotonic() < end:
            time.sleep(0.5)
            megabytes.append(memory_mb(worker.pid))
            waits_s.append(_time_to_commit(rig))
        (early_mb, late_mb), (early_s, late_s) = _thirds(megabytes), _thirds(waits_s)
        summary = f"{early_mb:.0f} to {late_mb:.0f} MB; median {early_s * 1000:.0f} to {late_s * 1000:.0f} ms"
        assert late_mb <= min(early_mb * _FLAT, _MOST_MB), summary
        assert late_s <= early_s * 2 + 0.02, summary
        return f"{summary}; {rig.audit()}"


def _time_to_commit(rig):
    """From Kafka's stamp on the next event to its row being seen."""
    sql = "SELECT extract(epoch FROM clock_timestamp() - arrived_at) FROM costmeter.costs"
    number = rig.auditor.events + 1
    taken = "JOIN costmeter.event_ids USING (timestamp) WHERE id_key = costmeter.id_key($1)"
    found = f"{sql} {taken} AND event_id = $1"
    return float(eventually(lambda: rig.query(found, rig.auditor.event_id(number)), every_s=0.002)[0][0])


def _thirds(samples):
    third = max(len(samples) // 3, 1)
    return statistics.median(samples[:third]), statistics.median(samples[-third:])


SCENARIOS = [backlog, soak]
