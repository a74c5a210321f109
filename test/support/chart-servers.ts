// A chart repository and an OCI registry on loopback, with only the endpoints that `helm pull` and `helm push` use.
import { createHash } from "node:crypto";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { buffer } from "node:stream/consumers";
import type { KeyPair } from "../../sandbox/certificates.ts";
import { listenOnLoopback } from "../../sandbox/ports.ts";
import { type ChartSpec, packChart } from "./chart-files.ts";

export interface ServerOptions {
  /** Requests without these credentials get a 401. */
  credentials?: { username: string; password: string };
  /** Serves HTTPS, as with `t.access.serverCertificate`. With `ca`, a client needs a certificate signed by it. */
  tls?: KeyPair & { ca?: string };
  /** By URL path, the status of the next response. The server deletes each entry that it has used. */
  failures?: Map<string, number>;
}

/** A scenario, or the context of a test. */
interface CleanupRegistry {
  after(cleanup: () => unknown): void;
}

interface HttpResponse {
  status?: number;
  headers?: Record<string, string>;
  body?: string | Buffer;
}

type Handler = (method: string, url: URL, body: Buffer) => HttpResponse | undefined;

async function startServer(owner: CleanupRegistry, { credentials, tls, failures }: ServerOptions, handle: Handler) {
  const requests: string[] = [];
  const expectedAuthorization =
    credentials && `Basic ${Buffer.from(`${credentials.username}:${credentials.password}`).toString("base64")}`;
  const unauthorized: HttpResponse = { status: 401, headers: { "www-authenticate": 'Basic realm="charts"' } };
  const listener = async (request: IncomingMessage, response: ServerResponse) => {
    const { method = "GET", url = "/", headers } = request;
    requests.push(`${method} ${url}`);
    const body = await buffer(request);
    const failureStatus = failures?.get(url);
    if (failures?.delete(url)) return void response.writeHead(failureStatus).end();
    const isAuthorized = !expectedAuthorization || headers.authorization === expectedAuthorization;
    const result = (isAuthorized ? handle(method, new URL(url, "http://127.0.0.1"), body) : unauthorized) ?? {
      status: 404,
    };
    response.writeHead(result.status ?? 200, {
      "content-length": Buffer.byteLength(result.body ?? ""),
      ...result.headers,
    });
    response.end(result.body);
  };
  const server = tls ? createTlsServer({ ...tls, requestCert: !!tls.ca }, listener) : createServer(listener);
  const host = `127.0.0.1:${await listenOnLoopback(server)}`;
  owner.after(() => server.close().closeAllConnections());
  return { host, requests };
}

export async function startChartRepository(owner: CleanupRegistry, options: ServerOptions = {}) {
  const entries: Record<string, object[]> = {};
  /** The files other than index.yaml, by relative path. */
  const files = new Map<string, string | Buffer>();
  const { host, requests } = await startServer(owner, options, (_, { pathname }) => {
    const body =
      pathname === "/index.yaml" ? JSON.stringify({ apiVersion: "v1", entries }) : files.get(pathname.slice(1));
    return body === undefined ? undefined : { body };
  });
  const url = `${options.tls ? "https" : "http"}://${host}`;
  return {
    url,
    /** The requests received, such as `GET /index.yaml`. */
    requests,
    files,
    /** Adds `chart` to the index, and returns the URL of its archive. */
    publish(chart: ChartSpec, archive = packChart(chart)): string {
      const metadata = chart["Chart.yaml"] as { name: string; version: string };
      const file = `${metadata.name}-${metadata.version}.tgz`;
      files.set(file, archive);
      entries[metadata.name] = [...(entries[metadata.name] ?? []), { ...metadata, urls: [file] }];
      return `${url}/${file}`;
    },
  };
}

const MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json";
const computeDigest = (content: Buffer) => `sha256:${createHash("sha256").update(content).digest("hex")}`;

export async function startChartRegistry(owner: CleanupRegistry, options: ServerOptions = {}) {
  const contents = new Map<string, Buffer>();
  const tags = new Map<string, Map<string, string>>();
  const storeBlob = (content: Buffer) => {
    contents.set(computeDigest(content), content);
    return { digest: computeDigest(content), size: content.length };
  };
  const setTag = (repository: string, name: string, digest: string) =>
    tags.set(repository, (tags.get(repository) ?? new Map()).set(name, digest));

  const { host, requests } = await startServer(owner, options, (method, { pathname }, body) => {
    const [, repository, resourceType, name] = /^\/v2\/(.+)\/(blobs|manifests|tags)\/(.*)$/.exec(pathname) ?? [];
    if (!resourceType) return pathname === "/v2/" ? {} : undefined;
    if (resourceType === "tags") return { body: JSON.stringify({ tags: [...(tags.get(repository)?.keys() ?? [])] }) };
    if (method === "POST") return { status: 202, headers: { location: `${pathname}new` } };
    if (method === "PUT") {
      const { digest } = storeBlob(body);
      if (resourceType === "manifests" && name !== digest) setTag(repository, name, digest);
      return { status: 201, headers: { "docker-content-digest": digest } };
    }
    const digest = tags.get(repository)?.get(name) ?? name;
    const type = resourceType === "manifests" ? MANIFEST_TYPE : "application/octet-stream";
    const content = contents.get(digest);
    return content && { body: content, headers: { "content-type": type, "docker-content-digest": digest } };
  });
  const url = `oci://${host}/charts`;
  return {
    /** For `helm push`. A chart is at `${url}/NAME`. */
    url,
    requests,
    /** Stores `chart` as `helm push` would, and returns its reference without a version. */
    publish(chart: ChartSpec): string {
      const metadata = chart["Chart.yaml"] as { name: string; version: string };
      const config = storeBlob(Buffer.from(JSON.stringify(metadata)));
      const manifest = {
        schemaVersion: 2,
        config: { mediaType: "application/vnd.cncf.helm.config.v1+json", ...config },
        layers: [{ mediaType: "application/vnd.cncf.helm.chart.content.v1.tar+gzip", ...storeBlob(packChart(chart)) }],
      };
      setTag(`charts/${metadata.name}`, metadata.version, storeBlob(Buffer.from(JSON.stringify(manifest))).digest);
      return `${url}/${metadata.name}`;
    },
  };
}
