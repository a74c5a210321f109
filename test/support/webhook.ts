import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import type { Json } from "../../sandbox/api.ts";
import { listenOnLoopback } from "../../sandbox/ports.ts";
import { waitUntil } from "../../sandbox/wait-until.ts";
import type { Scenario } from "./scenario.ts";

/**
 * Mutates `object` in place, or throws to deny the request. The error's `status` may set `code` and `reason`.
 * With an `httpStatus` on the error, the webhook itself fails instead. `request` is the AdmissionRequest.
 */
export type AdmissionHandler = (object: Json, request: Json) => unknown;

export interface WebhookOptions {
  /** Plural resource names, in any API group. */
  resources: string[];
  /** Default: CREATE and UPDATE. */
  operations?: string[];
}

const SENTINEL_NAME = "webhook-sentinel";
let webhookCount = 0;

/** Registers `admit` as a mutating webhook for the scenario's namespace. Returns once the API server calls it. */
export async function addWebhook(t: Scenario, options: WebhookOptions, admit: AdmissionHandler): Promise<void> {
  const { resources, operations = ["CREATE", "UPDATE"] } = options;
  let isActive = false;
  const server = createServer(t.access.serverCertificate, async (incoming, outgoing) => {
    const { apiVersion, kind, request }: Json = await json(incoming);
    const isSentinel = request.name === SENTINEL_NAME;
    isActive ||= isSentinel;
    const { httpStatus = 200, ...decision } = isSentinel ? { allowed: true } : await reviewRequest(request, admit);
    outgoing.writeHead(httpStatus, { "content-type": "application/json" });
    outgoing.end(JSON.stringify({ apiVersion, kind, response: { uid: request.uid, ...decision } }));
  });
  const port = await listenOnLoopback(server);
  t.after(() => server.close().closeAllConnections());
  const anyGroup = { apiGroups: ["*"], apiVersions: ["*"], scope: "Namespaced" };
  await t.kube.create({
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "MutatingWebhookConfiguration",
    metadata: { name: t.getUniqueName(`webhook${++webhookCount}`) },
    webhooks: [
      {
        name: "admit.evenkeel.test",
        admissionReviewVersions: ["v1"],
        sideEffects: "None",
        timeoutSeconds: 30,
        clientConfig: { url: `https://127.0.0.1:${port}/`, caBundle: btoa(t.access.ca) },
        namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": t.namespace } },
        rules: [
          { ...anyGroup, resources, operations },
          { ...anyGroup, resources: ["limitranges"], operations: ["CREATE"] },
        ],
      },
    ],
  });
  await waitUntil("the API server to call the webhook", async () => {
    const path = `/api/v1/namespaces/${t.namespace}/limitranges?dryRun=All`;
    await t.kube.api.request("POST", path, { metadata: { name: SENTINEL_NAME } });
    return isActive;
  });
}

async function reviewRequest(request: Json, admit: AdmissionHandler): Promise<Json> {
  const object = structuredClone(request.object);
  try {
    await admit(object, request);
  } catch (error) {
    const { message, status, httpStatus } = error as Json;
    return { allowed: false, status: { ...status, message }, httpStatus };
  }
  if (!object) return { allowed: true };
  const removed = Object.keys(request.object).filter((key) => !(key in object));
  const patch = [
    ...removed.map((key) => ({ op: "remove", path: `/${key}` })),
    ...Object.entries(object).map(([key, value]) => ({ op: "add", path: `/${key}`, value })),
  ];
  return { allowed: true, patchType: "JSONPatch", patch: Buffer.from(JSON.stringify(patch)).toString("base64") };
}
