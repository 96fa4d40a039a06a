// Sends the workloads on stdin through the Vercel AI SDK, and saves its spans: `emit.cjs EMITTER URL FOLDER`.
const fs = require("node:fs");
const { JsonTraceSerializer } = require("@opentelemetry/otlp-transformer");
const { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } = require("@opentelemetry/sdk-trace-node");

const [emitter, url, folder] = process.argv.slice(2);
const version = emitter.match(/-([45])$/)?.[1];
const ai = require(version ? `ai-${version}` : "ai");
const load = (api) => require(version ? `${api}-${version}` : `@ai-sdk/${api}`);
const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
if (!version) {
  const otel = require("@ai-sdk/otel");
  const options = { providerMetadata: emitter === "vercel-metadata" };
  ai.registerTelemetry(emitter === "vercel-legacy" ? new otel.LegacyOpenTelemetry() : new otel.OpenTelemetry(options));
}

function request(run, call) {
  const marker = { providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } } };
  const mark = run.kind === "unmarked" ? {} : marker;
  const messages = [{ role: "system", content: call.system, ...mark }];
  call.turns.forEach(([question, result, answer], number) => {
    const tool = { toolCallId: `t${number}`, toolName: "look_up" };
    const input = { order: `${number}` };
    const [sent, returned] = version === "4" ? [{ args: input }, { result }] : [{ input }, { output: { type: "text", value: result } }];
    messages.push(
      { role: "user", content: question },
      { role: "assistant", content: [{ type: "tool-call", ...tool, ...sent }] },
      { role: "tool", content: [{ type: "tool-result", ...tool, ...returned }] },
      { role: "assistant", content: answer },
    );
  });
  messages.push({ role: "user", content: call.question, ...mark });
  const options = { baseURL: `${url}/v1`, apiKey: "dummy", compatibility: "strict" };
  const { createAnthropic, createOpenAI } = load(run.api);
  const schema = ai.jsonSchema({ type: "object", properties: { order: { type: "string" } } });
  return {
    model: run.api === "anthropic" ? createAnthropic(options)(run.model) : createOpenAI(options).chat(run.model),
    messages,
    allowSystemInMessages: true,
    tools: { look_up: { description: "Finds an order.", [version === "4" ? "parameters" : "inputSchema"]: schema } },
    experimental_telemetry: { isEnabled: true, functionId: "support" },
  };
}

async function main() {
  for (const run of JSON.parse(fs.readFileSync(0))) {
    for (const call of run.calls) {
      if (run.kind === "streamed") await ai.streamText(request(run, call)).consumeStream();
      else await ai.generateText(request(run, call));
    }
    await new Promise((resolve) => setTimeout(resolve, 50));
    fs.writeFileSync(`${folder}/${run.api}-${run.kind}.jsonl`, JsonTraceSerializer.serializeRequest(exporter.getFinishedSpans()));
    exporter.reset();
  }
}

main();
