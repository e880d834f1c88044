from graft_worker.authoring.agent import AgentUnderTest


class Notekeeper:
    notes = tools_for = ()

    def run(self, event, host):
        found = [each["text"] for each in host.memory.search(event.text)]
        host.memory.remember(f"{event.thread} wants a refund", key="wish")
        host.approve("Go on")
        return found


def test_the_fixture_keeps_threads_apart_as_a_host_does(tmp_path):
    agent = AgentUnderTest(Notekeeper(), tmp_path, None)

    def run(text, thread, **given):
        return agent.run(text, thread=thread, approvals=[True], **given)

    first = run("hello", "ana", lessons=["No refund without a receipt"])
    assert (first.output, first.remembered) == ([], ["ana wants a refund"])
    assert run("refund receipt", "bob").output == ["No refund without a receipt"]
    assert [run("wants", None).output for _ in range(2)] == [[], []]
    assert run("wants hello", "ana").output == ["Asked: hello\nAnswered: []", "ana wants a refund"]
