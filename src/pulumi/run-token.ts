// The engine gives its plugins a token in PULUMI_RPC_TOKEN. With PULUMI_GRPC_AUTH=require, every gRPC call between them
// must carry it as a bearer token.
import { hash, timingSafeEqual } from "node:crypto";
import { Metadata } from "@grpc/grpc-js";

/** Returns the metadata for a call to the engine, with the run token if there is one. */
export function createCallMetadata(): Metadata {
  const metadata = new Metadata();
  const token = process.env.PULUMI_RPC_TOKEN;
  if (token) metadata.set("authorization", `Bearer ${token}`);
  return metadata;
}

/** Returns whether a call with `metadata` may be served. An engine that predates the token sets none. */
export function isCallAuthenticated(metadata: Metadata): boolean {
  const { PULUMI_RPC_TOKEN: token, PULUMI_GRPC_AUTH: mode } = process.env;
  if (mode !== "require" || !token) return true;
  // `timingSafeEqual` requires equal lengths.
  const computeDigest = (text: string): Buffer => hash("sha256", text, "buffer");
  return timingSafeEqual(computeDigest(String(metadata.get("authorization"))), computeDigest(`Bearer ${token}`));
}
