"""Calls that another thread makes in the middle of closing, at the worst moment."""

import pickle

import aiotb


def test_a_first_call_that_races_with_closing_is_written_or_refused(tmp_path, monkeypatch):
    with aiotb.SyncLogger(tmp_path) as original:
        copy = pickle.loads(pickle.dumps(original))  # it has no thread until its first call
        writer = copy._session.writer
        entry = copy._session.packer.scalars(["loss"], [0.5], 1, None, 1, None)
        stop, accepted = writer.link.stop, []

        def stop_after_a_call():
            """The call saw an open logger, and reaches the channel only now."""
            accepted.append(writer.channel.put(entry))
            stop()

        monkeypatch.setattr(writer.link, "stop", stop_after_a_call)
        copy.close()
    assert len(accepted) == 1
    assert len(aiotb.read(tmp_path).keys()) == sum(accepted)


def test_a_span_that_reaches_a_reopened_logger_counts_as_one_value(tmp_path, monkeypatch):
    logger = aiotb.SyncLogger(tmp_path)
    session = logger._session
    offer = session.offer

    def offer_after_closing(entry, **options):
        """The exit hook closes the logger just as the timer hands its span over."""
        if entry.points:
            session.writer.begin_close(implicitly=True).block()
        return offer(entry, **options)

    monkeypatch.setattr(session, "offer", offer_after_closing)
    with logger.timer("step", 1):
        pass
    logger.close()
    assert aiotb.read(tmp_path, raw=True).scalars("time/step").counts.tolist() == [1]
