"""What counts as an answer, and who gets it."""


def test_a_plain_send_answers_the_newest_message_that_was_seen(office):
    ci = office.service("ci")
    older, newer, unseen = (office.send("ci", text) for text in "abc")
    ci.take(), ci.poll()
    for _ in range(3):
        ci.call(action="send", to="operator", text="answer")
    got = office.lines("recv", "operator", "--count", "3")
    assert [each.get("inReplyTo") for each in got] == [newer, older, None]
    assert office.lines("replies", unseen) == []


def test_a_waiting_ask_comes_first_and_takes_the_reply_for_itself(office):
    ci = office.service("ci")
    follower = office.spawn("peerpost", "recv", "operator", "--follow", "--json")
    asking = office.spawn("peerpost", "ask", "ci", "question", "--json")
    question = ci.take()["messageId"]
    newer = office.send("ci", "newer")
    ci.take()
    ci.say(*({"action": "send", "to": "operator", "text": text} for text in ("first", "second")))
    reply = asking.hear()["reply"]
    assert (reply["text"], reply["inReplyTo"]) == ("first", question)
    assert follower.hear()["inReplyTo"] == newer
    office.reaches(reply["messageId"], "delivered")


def test_a_late_reply_is_ordinary_mail(office):
    ci = office.service("ci")
    result = office.json("ask", "ci", "question", "--timeout", "0.05", code=75)
    ci.call(action="reply", messageId=ci.take()["messageId"], text="late")
    assert office.json("recv", "operator")["inReplyTo"] == result["message_id"]
    assert office.run("wait", result["message_id"]).out == "late\n"
    assert office.run("replies", result["message_id"].lower()).out == "late\n"


def test_a_reply_that_the_asker_could_not_print_is_not_lost(office):
    office.worker("w", "cat")
    office.sh("peerpost ask w precious > /dev/full", code=75)
    assert office.run("recv", "operator").out == "precious\n"


def test_wait_for_all_or_any(office):
    office.worker("sh", "sh")
    office.run("add", "silent", "--service")
    good, bad = office.send("sh", "echo fine"), office.send("sh", "exit 1")
    never = office.send("silent", "x")
    results = office.lines("wait", good, bad, code=1)
    assert [each["outcome"] for each in results] == ["delivered", "failed"]
    assert office.json("wait", never, good, "--any")["reply"]["text"] == "fine\n"
    results = office.lines("wait", never, good, "--timeout", "0.05", code=75)
    assert [each.get("timed_out") for each in results] == [True, None]


def test_a_reply_to_one_who_was_removed_is_refused_and_never_reaches_a_successor(office):
    ci = office.service("ci")
    question = ci.call(action="send", to="operator", text="?")["message_id"]
    waiting = [office.send("ci", "for the first holder") for _ in range(2)]
    office.run("remove", "ci")
    assert ci.poll()["error"] == "gone"
    successor = office.service("ci")
    assert office.refusal("reply", question, "!")["error"] == "gone"
    assert successor.poll(0) == {"action": "timeout"}
    assert {office.status(each)["outcome"] for each in waiting} == {"failed"}
    _, notice = office.lines("recv", "operator", "--count", "2")
    assert all(each in notice["text"] for each in waiting)
    assert office.refusal("reply", notice["messageId"], "!")["error"] == "bad_request"


def test_plain_sends_answer_what_is_in_hand_from_the_latest_back(office):
    ci = office.service("ci")
    ids = [office.send("ci", str(number)) for number in range(4)]
    assert [ci.poll()["messageId"] for _ in ids] == ids
    ci.call(action="reply", messageId=ids[2], text="out of turn")
    for _ in range(4):
        ci.call(action="send", to="operator", text="x")
    answered = [each.get("inReplyTo") for each in office.lines("recv", "operator", "--count", 5)]
    assert answered == [ids[2], ids[3], ids[1], ids[0], None]
