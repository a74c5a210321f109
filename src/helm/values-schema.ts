import { asString, isObject, type Json, mapFields } from "../util/json.ts";
import { parseYaml } from "../yaml/read.ts";
import type { Render } from "./chart.ts";
import { readChartFiles, withChartDirectory } from "./chart-files.ts";
import { HelmError } from "./helm.ts";

/** The error of Helm 3.22.2, 4.3.3 and later, which fetch no schema. The Go provider's Helm library does. */
const EXTERNAL_REF_ERROR = "external schema $ref resolution is not supported";
const SCHEMA_FILE = /^(charts\/[^/]+\/)*values\.schema\.json$/;

/** Wraps `render` so that, if Helm rejects an external `$ref`, it validates the values against the rest of the schema. */
export function withoutExternalSchemas(render: Render): Render {
  return (path, values, mode) =>
    render(path, values, mode).catch(async (error) => {
      if (!(error instanceof HelmError && error.message.includes(EXTERNAL_REF_ERROR))) throw error;
      const files = new Map(await readChartFiles(path));
      for (const [name, content] of files) {
        if (!SCHEMA_FILE.test(name)) continue;
        const [schema = {}] = parseYaml(String(content), name);
        files.set(name, Buffer.from(JSON.stringify(omitExternalRefs(schema))));
      }
      return withChartDirectory(files, (directory) => render(directory, values, mode));
    });
}

function omitExternalRefs(schema: Json): Json {
  if (Array.isArray(schema)) return schema.map(omitExternalRefs);
  if (!isObject(schema)) return schema;
  const isExternal = asString(schema.$ref)?.startsWith("#") === false;
  return mapFields(schema, (value, key) => (isExternal && key === "$ref" ? undefined : omitExternalRefs(value)));
}
