"""Kills `cloud acquire` just before and just after each call that it makes, and while it logs in to
wait or to probe. Nobody runs `gc`: the watchdog clears up, also after a resume or with no store."""

import concurrent.futures
import os
import resource
import signal
import threading
import time
from collections import Counter

from tests.cloud.harness import PROVIDERS, CloudTest, Customer, hosts_in
from tests.support.isolation import isolate_network

NODES, SPARE, ROUNDS, HOLD = 2, 1, 2, 4
# With NETPLACE_EVERY_CRASH, each step meets every recovery, and `gc` with no watchdog too.
# Otherwise the recoveries take turns.
EVERY = bool(os.environ.get("NETPLACE_EVERY_CRASH"))
SEED = int(os.environ.get("NETPLACE_SEED", 0))


def run_until(user, last_step):
    """How many steps it took, the hosts that it printed, and whether it was killed. A negative
    step counts logins."""
    if last_step < 0:
        user.env["FATAL_LOGIN"] = str(-last_step)
    steps, stopped = [], []
    started = threading.Lock()

    def watch(request, applied):
        steps.append(request)
        if user.watched and not stopped:  # or a slow resume would race with its deadline
            stopped.extend(user.signal_watchdogs(signal.SIGSTOP))
        if len(steps) != last_step:
            return True
        with started:
            process.send_signal(signal.SIGKILL)
        return False
    user.cloud.watch = watch
    with started:
        process = user.start(*user.acquire(NODES, SPARE), "--rounds", ROUNDS, "--hold", f"{HOLD}s")
    done = user.finish(process, None)
    user.env.pop("FATAL_LOGIN", None)
    assert done.returncode in (0, -signal.SIGKILL), user.transcript
    user.cloud.watch = lambda request, applied: True
    return len(steps), hosts_in(done.stdout), done.returncode != 0


def marked_kept(user):
    return {m.host for m in user.cloud.alive() if user.cloud.has_tags and user.cloud.is_kept(m)}


def crash(provider, step, recovery):
    """The first half of a trial. It returns the second, to run once the deadline has passed."""
    user = Customer(provider)
    user.watched = recovery != "gc"
    cloud = user.cloud
    cloud.late = step % 3 == 0 and cloud.has_tags
    bystander = cloud.add_bystander({"team": "llm"})
    _, promised, killed = run_until(user, step)
    committed = marked_kept(user)
    if recovery == "resume":
        launched = bool(cloud.ours())
        done = user.run("acquire", "--resume", status=0 if launched else None)
        assert done.returncode == 0 or "no lease to resume" in done.stderr, user.transcript
        promised = hosts_in(done.stdout)
    elif recovery == "lost store":
        user.lose_store()
    ended = time.time()
    user.signal_watchdogs(signal.SIGCONT)

    def finish():
        with user:
            user.outwait(HOLD, ended)
            # A call that was on its way at the kill may have committed the lease since.
            committed.update(marked_kept(user))
            # An instance may be listed late, and gc runs again and again.
            for _ in range(0 if user.watched else 1 + cloud.late):
                user.run("gc")
            # After a kill during a launch it stays for an hour, to see what else comes.
            finished = user.wait_for(lambda: cloud.is_empty() or not user.watchdogs())
            committed.update(marked_kept(user))
            alive = user.hosts_alive()
            problems = {
                "leaked": cloud.leftovers or
                (alive != sorted(promised) if promised else len(alive) != NODES * bool(committed)),
                "the watchdog stayed": not finished,
                "doubled": cloud.most_alive > NODES + SPARE or
                len(cloud.ours()) > NODES + SPARE * ROUNDS,
                "wrongly ended": bystander.state != "running" or
                not {*promised, *committed} <= set(alive),
                "would end itself": any(map(cloud.timer_is_armed, cloud.alive())),
                "not tagged as kept": cloud.has_tags and marked_kept(user) != set(alive),
            }
            return killed, [f"{provider.name}, step {step}, {recovery}: {what}\n{user.transcript}"
                            for what, found in problems.items() if found]
    return finish


def trials(provider):
    with Customer(provider) as user:
        steps, hosts, _ = run_until(user, 0)
    assert len(hosts) == NODES
    recoveries = ["resume", "watchdog", *["lost store"] * provider.has_tags, *["gc"] * EVERY]
    logins = range(-2, -3 * ROUNDS * (NODES + SPARE), -(NODES + SPARE))
    for step in [*range(1, steps + 1), *logins]:
        turn = [recoveries[(step // 2 + SEED) % len(recoveries)]]
        for recovery in recoveries if EVERY or not provider.has_tags else turn:
            yield provider, step, recovery


class TestCrashes(CloudTest):
    def test_no_instance_is_leaked_doubled_or_wrongly_ended(self):
        isolate_network()
        # Every trial's server stays up until the deadlines have passed.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        # They mostly wait, and those with a provider command the longest.
        planned = [trial for provider in reversed(PROVIDERS) for trial in trials(provider)]
        with concurrent.futures.ThreadPoolExecutor(10) as pool:
            halves = list(pool.map(lambda trial: crash(*trial), planned))
            results = list(pool.map(lambda finish: finish(), halves))
        kills = Counter(trial[0].name for trial, (killed, _) in zip(planned, results) if killed)
        problems = [problem for _, found in results for problem in found]
        print(f"kills: {dict(kills)}, {sum(kills.values())} in all; problems: {len(problems)}")
        self.assertFalse(problems, "\n".join(problems[:3]))
        self.assertGreaterEqual(sum(kills.values()), 200)
