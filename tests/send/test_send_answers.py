"""What `inquest send` does with each kind of answer."""

from email.utils import formatdate

import pytest
from mock_tracker import KEY, Answer, MockTracker

LIMITS = "X-Sentry-Rate-Limits"


@pytest.mark.parametrize("protocol, status", [
    ("sentry", 0), ("sentry", 500), ("sentry", 408), ("otlp", 429), ("otlp", 502), ("otlp", 503),
    ("otlp", 504)])
def test_a_passing_failure_keeps_the_report(send, spool, tracker, protocol, status):
    spool.add(2)
    tracker.answers = [Answer(status)]
    outcome = send(getattr(tracker, protocol), "--wait=0")
    assert outcome.status == 1 and "2 reports left" in outcome.stderr
    assert len(tracker.requests) == 1
    assert send(getattr(tracker, protocol)).status == 0 and len(tracker.requests) == 3


def test_backoff_grows_and_one_report_does_not_hold_up_the_rest(send, spool, tracker):
    spool.add(2)
    bad, good = spool.ids
    tracker.answers = [Answer(500), Answer(500)]
    assert send(tracker.sentry).status == 0
    assert tracker.event_ids == [bad, bad, good, bad]
    first, second, third, _ = (request.time for request in tracker.requests)
    assert second - first >= 0.75 and third - second >= 1.5


@pytest.mark.sanitized
@pytest.mark.parametrize("protocol, status, headers, seconds", [
    ("sentry", 429, {}, 60),
    ("sentry", 429, {"Retry-After": "nonsense"}, 60),
    ("sentry", 429, {"Retry-After": "in 5 minutes"}, 60),
    ("sentry", 429, {"Retry-After": 500}, 500),
    ("sentry", 429, {"Retry-After": 10**30}, 86400),
    ("sentry", 408, {"Retry-After": 500}, 500),
    ("otlp", 403, {"Retry-After": 500}, 500),
    ("sentry", 429, {"Retry-After": 900, LIMITS: "70::org, 300.5:session;error:key:x:y"}, 300),
    ("sentry", 200, {LIMITS: "9000:transaction:key, 400:error:key"}, 400),
    ("sentry", 429, {LIMITS: "1e99:"}, 86400),
    ("otlp", 503, {"retry-after": 500}, 500),
])
def test_a_long_pause_ends_the_run_and_binds_the_next(send, spool, tracker, protocol, status,
                                                      headers, seconds):
    spool.add(2)
    tracker.answers = [Answer(status, headers=headers)]
    for _ in range(2):
        outcome = send(getattr(tracker, protocol), "--wait=5s")
        assert outcome.status == 1 and len(tracker.requests) == 1
        assert seconds - 30 < int(outcome.stderr.split()[-3]) <= seconds + 1


def test_the_later_of_two_pauses_binds_the_next_run(send, spool, tracker):
    spool.add(50)
    tracker.answers = [Answer(headers={LIMITS: "0.001:error"}), Answer(429)]
    for _ in range(2):
        assert send(tracker.sentry, "--wait=5s").status == 1 and len(tracker.requests) == 2


@pytest.mark.parametrize("as_date", [False, True])
def test_a_short_pause_is_waited_out(send, spool, tracker, as_date):
    def throttle_once(request):
        tracker.usual = lambda _: Answer()
        return Answer(429, headers={
            "Retry-After": formatdate(request.time + 3, usegmt=True) if as_date else 2})

    spool.add()
    tracker.usual = throttle_once
    assert send(tracker.sentry).status == 0
    first, second = tracker.requests
    assert second.time - first.time >= 1.9 and first.body == second.body


def test_limits_on_other_data_and_in_the_past_do_not_count(send, spool, tracker):
    spool.add(2)
    tracker.answers = [Answer(headers={LIMITS: "900:transaction;errors:key, x, :"}),
                       Answer(429, headers={"Retry-After": formatdate(9, usegmt=True)})]
    assert send(tracker.sentry).status == 0 and len(tracker.requests) == 3


@pytest.mark.sanitized
@pytest.mark.parametrize("protocol, answer, words", [
    ("sentry", Answer(400, '{"detail":"invalid event"}'), 'HTTP 400: "invalid event"'),
    ("otlp", Answer(500, '{"code":13,"message":"oops"}'), 'HTTP 500: "oops"'),
    ("otlp", Answer(200, '{"partialSuccess":{"rejectedLogRecords":"1","errorMessage":"old"}}'),
     'rejected: "old"'),
    ("otlp", Answer(200, '{"partialSuccess":{"rejectedLogRecords":1}}'), "rejected"),
])
def test_a_refused_report_is_set_aside(send, spool, tracker, protocol, answer, words):
    spool.add(2)
    tracker.answers = [answer]
    outcome = send(flag := getattr(tracker, protocol))
    assert outcome.status == 3 and words in outcome.stderr and spool.files[0].name in outcome.stderr
    assert send(flag).status == 0 and len(tracker.requests) == 2
    [mark] = spool.path.glob(".inquest-send/*/*.refused-*")
    mark.unlink()
    assert send(flag).status == 0 and tracker.requests[2].body == tracker.requests[0].body


def test_a_refusal_does_not_outlast_the_key(send, spool, tracker):
    spool.add(2)
    tracker.answers = [Answer(), Answer(400, '{"detail":"bad sentry DSN public key"}')]
    assert send(tracker.sentry.replace(KEY, "short")).status == 3
    assert send(tracker.sentry).status == 0
    assert tracker.event_ids == [*spool.ids, spool.ids[1]]


def test_a_warning_is_passed_on(send, spool, tracker):
    spool.add(2)
    tracker.answers = [Answer(body='{"partialSuccess":{}}'), Answer(
        body='{"partialSuccess":{"rejectedLogRecords":"0","errorMessage":"upgrade"}}')]
    outcome = send(tracker.otlp)
    [warning] = outcome.stderr.splitlines()
    assert outcome.status == 0 and "warning" in warning and "upgrade" in warning


def test_a_report_that_is_too_large_shrinks_once(send, spool, tracker):
    spool.add(2)
    tracker.answers = [Answer(413), Answer(), Answer(413), Answer(413)]
    assert send(tracker.sentry).status == 3
    whole, part, _, _ = tracker.requests
    assert len(part.body) < len(whole.body) and part.event["exception"] == whole.event["exception"]
    assert [mark[33:37] for mark in spool.marks()] == ["sent", "refu"]


@pytest.mark.parametrize("status", [401, 403, 404, 415, 301, 302, 307, 308, 200])
def test_a_wrong_setting_loses_nothing(send, spool, tracker, status):
    spool.add(2)
    with MockTracker() as elsewhere:
        tracker.answers = [Answer(status, f"<p>{KEY}", {"Location": elsewhere.url,
                                                        "Content-Type": "text/html"})]
        outcome = send(tracker.sentry)
    assert outcome.status == 1 and f"HTTP {status}" in outcome.stderr and KEY not in outcome.stderr
    assert len(tracker.requests) == 1 and not elsewhere.requests
    assert send(tracker.sentry).status == 0 and tracker.event_ids[1:] == spool.ids
