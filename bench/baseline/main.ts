// The baseline provider: it returns each resource's inputs unchanged, and lets the engine diff them.
// Numeric keys are the field numbers in Pulumi's provider.proto.
import { readFileSync } from "node:fs";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { decodeFields, decodeString, encodeFields, type Fields } from "./fields.ts";

const VERSION = "4.34.2";
const importComponents = () => import("./components.ts");

async function renderIfRelease(urn: Fields[number], inputs: Fields[number]): Promise<void> {
  if (decodeString(urn).includes("helm.sh/v3:Release::")) await (await importComponents()).renderRelease(inputs);
}

const methods: Record<string, (request: Fields) => Fields | Promise<Fields>> = {
  GetPluginInfo: () => ({ 1: VERSION }),
  GetSchema: ({ 2: name }) => ({
    1: readFileSync(`${process.env.BASELINE_SCHEMAS}/${name ? "extension" : "base"}.json`),
  }),
  Parameterize: () => ({ 1: "widgets", 2: "1.0.0" }),
  CheckConfig: ({ 3: news }) => ({ 1: news }),
  DiffConfig: () => ({}),
  Configure: () => ({ 1: true, 2: true, 3: true }),
  Check: ({ 3: news }) => ({ 1: news }),
  Diff: () => ({}),
  Read: ({ 1: id, 3: outputs, 4: inputs }) => ({ 1: id, 2: outputs, 3: inputs }),
  Cancel: () => ({}),
  async Create({ 1: urn, 2: inputs }) {
    await renderIfRelease(urn, inputs);
    return { 1: "id", 2: inputs };
  },
  async Update({ 2: urn, 4: inputs }) {
    await renderIfRelease(urn, inputs);
    return { 1: inputs };
  },
  Delete: () => ({}),
  Construct: async (request) => (await importComponents()).construct(request, VERSION),
  Invoke: async ({ 2: args }) => (await importComponents()).invokeTemplate(args),
};

const server = new Server({ "grpc.max_receive_message_length": -1 });
for (const [name, method] of Object.entries(methods)) {
  const handleCall = async (call: { request: Fields }, reply: (error: unknown, response?: Fields) => void) => {
    try {
      reply(null, await method(call.request));
    } catch (error) {
      reply(error);
    }
  };
  server.register<Fields, Fields>(
    `/pulumirpc.ResourceProvider/${name}`,
    handleCall as never,
    encodeFields,
    decodeFields,
    "unary",
  );
}
server.bindAsync("127.0.0.1:0", ServerCredentials.createInsecure(), (_, port) => console.log(port));
