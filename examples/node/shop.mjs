// The shop on the Vercel AI SDK, with the same clock. It only sends its traces, and knows nothing of cachemeter.
import { anthropic } from "@ai-sdk/anthropic";
import { OpenTelemetry } from "@ai-sdk/otel";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, registerTelemetry } from "ai";

const tracing = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
tracing.register();
registerTelemetry(new OpenTelemetry({ providerMetadata: true }));

const handbook = Array.from({ length: 300 }, (_, n) => `Rule ${n}: refund orders of type ${n * 7} within 30 days.`);

for (let order = 0; order < 10; order++) {
  const { text } = await generateText({
    model: anthropic("claude-sonnet-4-6"),
    system: {
      role: "system",
      content: [`It is ${new Date().toISOString()}.`, ...handbook].join("\n"),
      providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } },
    },
    prompt: `Where is order ${order}?`,
    experimental_telemetry: { isEnabled: true, functionId: "support" },
  });
  console.log(text);
}
await tracing.shutdown();
