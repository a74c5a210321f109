// Simulates the scheduler, the kubelet and a load balancer controller. It runs no container.
import { readAccess } from "../access.ts";
import { ApiClient, MERGE_PATCH_HEADERS } from "../api.ts";
import { serveLogs } from "./logs.ts";
import { reconcilePod, registerNode } from "./pods.ts";
import { type Reconciler, startController } from "./reconcile.ts";

/** The delay in seconds between an object's creation and its load balancer address, or `never`. */
const ADDRESS_ANNOTATION = "sandbox.evenkeel.test/address";

/** Gives an Ingress or a LoadBalancer Service an address from 192.0.2.0/24, which is reserved for documentation. */
const assignAddress: Reconciler = async (api, { metadata, spec, status }, path) => {
  const needsAddress = path.startsWith("/apis/networking") || spec.type === "LoadBalancer";
  const delaySeconds = metadata.annotations?.[ADDRESS_ANNOTATION] ?? "0";
  if (!needsAddress || status?.loadBalancer?.ingress?.length || delaySeconds === "never") return undefined;
  const remainingMs = Date.parse(metadata.creationTimestamp) + Number(delaySeconds) * 1000 - Date.now();
  if (remainingMs > 0) return remainingMs;
  const ip = `192.0.2.${1 + (Number.parseInt(metadata.uid.slice(0, 4), 16) % 254)}`;
  await api.request(
    "PATCH",
    `${path}/status`,
    { status: { loadBalancer: { ingress: [{ ip }] } } },
    MERGE_PATCH_HEADERS,
  );
  return undefined;
};

const access = readAccess(process.argv[2] ?? ".");
const api = new ApiClient(access);

serveLogs(api, access);
await registerNode(api);
startController(api, "/api/v1", "pods", reconcilePod);
startController(api, "/api/v1", "services", assignAddress);
startController(api, "/apis/networking.k8s.io/v1", "ingresses", assignAddress);
