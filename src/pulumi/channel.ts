import { Client, credentials } from "@grpc/grpc-js";
import { createCallMetadata } from "./run-token.ts";

/** The engine's own limit. gRPC's default of 4 MiB is too small for large CRDs. */
const MAX_MESSAGE_BYTES = 400 * 1024 * 1024;

export const GRPC_OPTIONS = {
  "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
  "grpc.enable_channelz": 0,
  "grpc.enable_retries": 0,
  // The engine is local; the proxy environment variables apply to the cluster.
  "grpc.enable_http_proxy": 0,
};

/** The serializer and deserializer for gRPC. Messages pass through it as bytes, and `wire.ts` decodes them. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

export interface Channel {
  /** `method` is the full path, such as `/pulumirpc.Engine/Log`. */
  call(method: string, request: Uint8Array): Promise<Uint8Array>;
  close(): void;
}

/** Connects to the engine service at `address`. */
export function openChannel(address: string): Channel {
  // Naming the scheme of a numeric address saves a round of name resolution.
  const target = /^[\d.]+:\d+$/.test(address) ? `ipv4:${address}` : address;
  const client = new Client(target, credentials.createInsecure(), GRPC_OPTIONS);
  return {
    call: (method, request) =>
      new Promise((resolve, reject) => {
        client.makeUnaryRequest(method, asBuffer, asBuffer, request, createCallMetadata(), (error, response) =>
          response ? resolve(response) : reject(error),
        );
      }),
    close: () => client.close(),
  };
}
