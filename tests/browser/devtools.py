"""Reads a trace with the model behind the Performance panel of Chromium's own DevTools."""

import json

MODEL = "devtools://devtools/bundled/models/trace/trace.js"

# The tree of each track. The model leaves out of it any slice that does not nest.
READ = """async ([url, text]) => {
  const { TraceModel, Handlers } = await import(url);
  const model = TraceModel.Model.createWithAllHandlers();
  await model.parse(JSON.parse(text).traceEvents);
  const { data } = model.parsedTrace();
  const slices = (nodes) => [...nodes].filter((node) => node.entry.ph === "X").map(({ entry, children }) => {
    return { ...entry, inner: slices(children) };
  });
  const threads = Handlers.Threads.threadsInTrace(data);
  return JSON.stringify(Object.fromEntries(threads.map(({ name, tree }) => [name, slices(tree.roots)])));
}"""


def tracks(page, path):
    if page.url != MODEL:
        page.goto(MODEL)
    return json.loads(page.evaluate(READ, [MODEL, path.read_text("utf-8")]))


def events(path, phases):
    return [event for event in json.loads(path.read_text("utf-8"))["traceEvents"] if event["ph"] in phases]


def outline(slices):
    return [(one["name"], outline(one["inner"])) if one["inner"] else one["name"] for one in slices]


def flattened(slices):
    return [each for one in slices for each in [one, *flattened(one["inner"])]]
