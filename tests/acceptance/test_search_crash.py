import threading

from tests.support.helpers import plan, wait_for
from tests.support.messages import KEY
from tests.support.thinker import search_step, thinker


def test_a_search_resumes_after_a_crash_without_paying_again(new_server, messages):
    restarted = threading.Event()

    def stalls_at_the_second_level(request):
        reply = thinker(request)
        reply.parts[:0] = [restarted] if "Answer" in reply.parts[0] else []
        return reply

    messages.otherwise = stalls_at_the_second_level
    server = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url, AGENTUI_LEASE_SECONDS=3)
    api = server.start(workers=1).api()
    run = api.start(plan(search_step()))
    wait_for(lambda: len(messages.requests) == 4 + 2, "the second level's two calls")
    server.worker().kill()
    wait_for(lambda: any(event["kind"] == "run.recovered" for event in api.events(run)), "another worker")
    restarted.set()
    assert api.until(run, "succeeded")["result"]["answer"] == "AA"
    assert [messages.requests.count(request) for request in messages.requests[:6]] == [1, 1, 1, 1, 2, 2]
