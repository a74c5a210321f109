import * as wire from "../../pulumi/messages.ts";
import type { ResourceHandler } from "../../pulumi/resource.ts";
import type { Method } from "../../pulumi/server.ts";
import { readBundledFile } from "../../system/installation.ts";
import { ProviderError } from "../../util/provider-error.ts";
import type { Extension } from "./extension.ts";

/** The precomputed schema of the package `kubernetes`, next to the bundle in dist/. */
export const BASE_SCHEMA_FILE = "schema.json.gz";

/** The package `kubernetes` and the extensions that the engine adds to it. Everything is loaded on demand. */
export class PackageRegistry {
  readonly #baseVersion: string;
  /** The latest first. The state may hold resources of an older version of a package than the program uses. */
  readonly #extensions: Extension[] = [];

  constructor(baseVersion: string) {
    this.#baseVersion = baseVersion;
  }

  readonly methods: Record<string, Method> = {
    GetSchema: async (bytes) => {
      const { version, subpackageName: name, subpackageVersion } = wire.GetSchemaRequest.decode(bytes);
      if (version === 0)
        return wire.GetSchemaResponse.encode({ schema: await this.#getSchema(name, subpackageVersion) });
      const hint = "Upgrade Evenkeel.";
      throw new ProviderError(`Schema format ${version} is not supported.`, { code: "UnsupportedVersion", hint });
    },

    Parameterize: async (bytes, createCall) => {
      const { args, value } = wire.ParameterizeRequest.decode(bytes);
      const extension = args
        ? await (await import("./read-extension.ts")).readExtension(args.args, createCall("").signal)
        : new (await import("./extension.ts")).Extension(value.name, value.version, value.value);
      this.#extensions.unshift(extension);
      return wire.ParameterizeResponse.encode({ name: extension.name, version: extension.version });
    },

    GetMappings: async (bytes) => {
      const { key } = wire.GetMappingsRequest.decode(bytes);
      return wire.GetMappingsResponse.encode({ providers: key === "terraform" ? ["kubernetes", "helm"] : [] });
    },

    GetMapping: async (bytes) => {
      const request = wire.GetMappingRequest.decode(bytes);
      const provider = request.provider || "kubernetes";
      const isSupported = request.key === "terraform" && (provider === "kubernetes" || provider === "helm");
      if (!isSupported) return wire.GetMappingResponse.encode({});
      const mapping = await (await import("./terraform-mapping.ts")).buildTerraformMapping(provider);
      return wire.GetMappingResponse.encode({ provider, data: Buffer.from(JSON.stringify(mapping)) });
    },
  };

  /** Returns `handler`, wrapped to translate the SDK's field names if the resource `type` is of an extension. */
  async getHandler(type: string, handler: ResourceHandler): Promise<ResourceHandler> {
    const extensions = this.#extensions.filter(({ name }) => type.startsWith(`${name}:`));
    const schemas = extensions.flatMap((extension) => extension.getSchema(type) ?? []);
    return schemas.length > 0 ? (await import("./extension.ts")).withSdkFieldNames(handler, schemas) : handler;
  }

  async #getSchema(name: string, version: string): Promise<string> {
    if (name === "" || name === "kubernetes") {
      const { gunzipSync } = await import("node:zlib");
      return gunzipSync(readBundledFile(BASE_SCHEMA_FILE)).toString();
    }
    const extension = this.#extensions.find((added) => added.name === name && (!version || added.version === version));
    if (!extension) {
      const hint = "Add it with `pulumi package add`, passing the path of this plugin and --extension.";
      throw new ProviderError(`The package ${name} ${version} has not been added.`, { code: "InvalidPackage", hint });
    }
    return JSON.stringify((await import("./extension-package.ts")).buildExtensionPackage(extension, this.#baseVersion));
  }
}
