import { BlockList, isIP } from "node:net";
import { ProviderError } from "../../util/provider-error.ts";
import { type Endpoint, parseProxyUrl } from "../kubeconfig/entries.ts";

/** Returns the host of `url` as sockets expect it, without the brackets of an IPv6 address. */
export function getHost(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, "");
}

/** Returns the port of `url`, or the default port of its scheme: HTTP, HTTPS or SOCKS. */
export function getPort(url: URL): number {
  return Number(url.port) || ({ "http:": 80, "https:": 443 }[url.protocol] ?? 1080);
}

/** Returns the proxy that kubectl and Helm would use: `proxyUrl`, or else the one in `env`, by Go's rules. */
export function selectProxy(
  { server, proxyUrl }: Pick<Endpoint, "server" | "proxyUrl">,
  env: NodeJS.ProcessEnv = process.env,
): URL | undefined {
  if (proxyUrl) return parseProxyUrl(proxyUrl);
  const getEnv = (name: string): string => (env[name] || env[name.toLowerCase()] || "").trim();
  const url = new URL(server);
  const variable = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const value = getEnv(variable);
  if (!value || isLoopback(getHost(url))) return undefined;
  const noProxyEntries = getEnv("NO_PROXY").toLowerCase().split(",");
  if (noProxyEntries.some((entry) => matchesNoProxy(entry.trim(), url))) return undefined;
  const proxy = parseProxyUrl(value.includes("://") ? value : `http://${value}`);
  if (proxy) return proxy;
  throw new ProviderError(`the environment variable ${variable} is not an http, https or socks5 URL.`, {
    code: "InvalidConfiguration",
    hint: "Correct or unset it.",
  });
}

function isLoopback(host: string): boolean {
  return host === "localhost" || isInSubnet(host, "127.0.0.0", 8) || isInSubnet(host, "::1");
}

/** Tests `url` against one NO_PROXY `entry`: `*`, a CIDR range, or an IP address or domain with an optional port. */
function matchesNoProxy(entry: string, url: URL): boolean {
  if (entry === "*") return true;
  const host = getHost(url);
  const [, network, prefixLength] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (network) return isInSubnet(host, network, Number(prefixLength));
  const [, bracketed, unbracketed, port] = /^(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(entry) ?? [];
  const name = (bracketed ?? unbracketed ?? entry).replace(/^\*\./, ".");
  if (!name || (port && Number(port) !== getPort(url))) return false;
  if (isIP(name) || isIP(host)) return isInSubnet(host, name);
  return name.startsWith(".") ? host.endsWith(name) : host === name || host.endsWith(`.${name}`);
}

function isInSubnet(address: string, network: string, prefixLength?: number): boolean {
  const version = isIP(network);
  const [family, addressBits] = version === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  if (version === 0 || isIP(address) !== version || (prefixLength ?? 0) > addressBits) return false;
  const subnet = new BlockList();
  subnet.addSubnet(network, prefixLength ?? addressBits, family);
  return subnet.check(address, family);
}
