// A support chat on the Vercel AI SDK, which knows nothing of cachemeter: `shop.cjs PROVIDER_URL http|proto clock|steady`.
const { createAnthropic } = require("@ai-sdk/anthropic");
const { OpenTelemetry } = require("@ai-sdk/otel");
const { resourceFromAttributes } = require("@opentelemetry/resources");
const { BatchSpanProcessor, NodeTracerProvider } = require("@opentelemetry/sdk-trace-node");
const { generateText, registerTelemetry, streamText } = require("ai");

const [url, encoding, kind] = process.argv.slice(2);
const { OTLPTraceExporter } = require(`@opentelemetry/exporter-trace-otlp-${encoding}`);
const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": "shop" }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();
registerTelemetry(new OpenTelemetry({ providerMetadata: true }));

const model = createAnthropic({ baseURL: `${url}/v1`, apiKey: "dummy" })("claude-sonnet-4-6");
const marked = { providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } } };
const rules = Array.from({ length: 200 }, (_, n) => `Rule ${n}: refund order type ${n * 7} within ${n % 30} days.`);

async function main() {
  const history = [];
  for (let turn = 0; turn < 6; turn++) {
    const clock = kind === "clock" ? [`It is ${new Date().toISOString()}.`] : [];
    const question = { role: "user", content: `Where is order ${turn}?` };
    const request = {
      model,
      allowSystemInMessages: true,
      messages: [{ role: "system", content: [...clock, ...rules].join("\n"), ...marked }, ...history, { ...question, ...marked }],
      experimental_telemetry: { isEnabled: true, functionId: "support" },
    };
    const answer = turn % 2 ? await streamText(request).text : (await generateText(request)).text;
    history.push(question, { role: "assistant", content: answer });
  }
  console.log("answered");
  // It stays up as a service would, so its spans leave at the exporter's own pace.
  process.stdin.resume().on("end", () => provider.shutdown());
}

main();
