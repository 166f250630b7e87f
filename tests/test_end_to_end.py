def test_a_signed_delivery_is_stored_answered_and_handled_once(project):
    project.handlers("""
        @router.on("github", "push")
        def deploy(event):
            ran(event, type=event.type, ref=event.json["ref"], rid=event.headers["X-Request-ID"])
    """)
    ingress, worker = project.serve(), project.worker()
    for _ in range(2):
        reply = project.post("github", "push", {"ref": "a"}, id="1", headers={"x-request-id": "r"})
        assert (reply.status, reply.text) == (200, "")
    event = project.wait_status("github", "1", "done")
    assert event.duplicates == 1
    assert [(run["type"], run["ref"], run["rid"]) for run in project.runs()] == [("push", "a", "r")]

    for process in (ingress, worker):
        process.terminate()
        assert process.wait() in (0, -15)
    tie = ("source", "id", "request_id", "outcome")
    lines = ingress.lines("delivery") + worker.lines("attempt")
    assert [tuple(line[field] for field in tie) for line in lines] == [
        ("github", "1", "r", outcome) for outcome in ("stored", "duplicate", "done")
    ]
