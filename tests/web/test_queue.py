"""Calls that overlap, are aborted, or come from callbacks."""


def test_overlapping_calls_end_in_order_and_a_failure_stops_no_other(tab, model):
    results = tab.run(
        """
        const sessions = await Promise.all([1, 2].map(() => ks.InferenceSession.create(model)));
        const ended = [];
        const calls = [1, 2, 3, 4, 5].map((value) => {
            const x = new ks.Tensor("float32", [value, 0], value === 3 ? [2] : [1, 2]);
            return sessions[value % 2].run({ x }).then(
                ({ twice }) => ended.push(twice.data[0]),
                (error) => ended.push(error.message));
        });
        await Promise.all([...calls, ...sessions.map((session) => session.release())]);
        return [...ended, (await failure(sessions[0].run({}))).message];
        """,
        model=model,
    )
    refusal = "input 'x' is f32[2], but the model takes f32[rows, 2]"
    assert results == [2, 4, refusal, 8, 10, "The session has been released."]


def test_a_callback_may_make_a_call_or_throw(tab, model):
    result = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        let inner;
        const onNotice = () => {
            inner = session.run({ x: new ks.Tensor("float32", [1, 2], [1, 2]) });
            throw new Error("from the callback");
        };
        const { feeds } = await session.makeUpInputs({ onNotice });
        return [feeds.x.dims[1], [...(await inner).twice.data]];
        """,
        model=model,
    )
    assert result == [2, [2, 4]]
    assert [fault.splitlines()[0] for fault in tab.take_faults()] == ["from the callback"]


def test_an_aborted_call_stops_and_leaves_the_session_usable(tab, model):
    result = tab.run(
        """
        const session = await ks.InferenceSession.create(model);
        const controller = new AbortController();
        const { signal } = controller;
        const x = new ks.Tensor("float32", [1, 2], [1, 2]);
        const endless = session.profile({},
            { seconds: 1e6, signal, onNotice: () => setTimeout(() => controller.abort()) });
        const errors = await Promise.all([failure(endless), failure(session.run({ x }, { signal }))]);
        return [...errors.map((error) => error.name), [...(await session.run({ x })).twice.data]];
        """,
        model=model,
    )
    assert result == ["AbortError", "AbortError", [2, 4]]
