// Reads type declarations from Go source. Kubernetes' API packages are gofmt-formatted, so it parses by line.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

export interface GoField {
  /** The Go type, with type names qualified by import path: `[]k8s.io/api/core/v1.Container`. */
  type: string;
  /** Empty for an embedded struct whose fields are inlined. */
  jsonName: string;
  omitEmpty: boolean;
  /** The `// +name=value` comments above the field. */
  markers: string[];
}

export interface GoType {
  markers: string[];
  isAlias: boolean;
  /** The fields of a struct, or else the underlying type. */
  definition: GoField[] | string;
}

export interface GoPackage {
  /** The API group; empty for the core group. */
  group: string;
  types: Map<string, GoType>;
  /** The value of each string constant. */
  constants: Map<string, string>;
  /** The expression that each `APILifecycle` method returns, by a key such as `Ingress.Removed`. */
  lifecycles: Map<string, string>;
}

const LIFECYCLE_METHOD = /^func \(in \*(\w+)\) APILifecycle(\w+)\(.*\n\treturn (.*)/gm;

/** Parses the Go package in `directory`, except for its tests and its generated files other than lifecycles. */
export function readGoPackage(directory: string, importPath: string): GoPackage {
  const result: GoPackage = { group: "", types: new Map(), constants: new Map(), lifecycles: new Map() };
  for (const name of readdirSync(directory)) {
    if (!name.endsWith(".go") || /generated(?!.*lifecycle)|_test\.go$/.test(name)) continue;
    const source = readFileSync(join(directory, name), "utf8");
    for (const [, typeName, method, expression = ""] of source.matchAll(LIFECYCLE_METHOD)) {
      result.lifecycles.set(`${typeName}.${method}`, expression);
    }
    for (const [, constant = "", value = ""] of source.matchAll(/^(?:const |\t)(\w+) +(?:\w+ +)?= "(.*)"/gm)) {
      result.constants.set(constant, value);
    }
    for (const [typeName, type] of parseTypeDeclarations(source, createTypeQualifier(source, importPath)))
      result.types.set(typeName, type);
  }
  result.group = result.constants.get("GroupName") ?? "";
  return result;
}

/** Returns a function that qualifies a type name in `source` with the import path of its package. */
function createTypeQualifier(source: string, importPath: string): (type: string) => string {
  const imports = new Map<string, string>();
  for (const [, alias, path = ""] of source.matchAll(/^(?:import |\t)(?:(\w+) )?"(k8s\.io\/[^"]+)"$/gm)) {
    imports.set(alias ?? path.slice(path.lastIndexOf("/") + 1), path);
  }
  return (type) =>
    type.replace(/(?:(\w+)\.)?([A-Z]\w*)$/, (_, alias, name) => `${alias ? imports.get(alias) : importPath}.${name}`);
}

function* parseTypeDeclarations(source: string, qualifyType: (type: string) => string): Generator<[string, GoType]> {
  let markers: string[] = [];
  let fields: GoField[] | undefined;
  for (const line of source.split("\n")) {
    const comment = /^\s*\/\/\s*(?:\+(.*))?/.exec(line);
    if (comment?.[1]) markers.push(comment[1].trim());
    if (comment || line.trim() === "") continue;

    const [, name, equals, definition = ""] = /^type (\w+) (= )?(\S+)/.exec(line) ?? [];
    const [, type, tag] = /^\t(?:\w+ +)?(\S+) +`.*\bjson:"([^"]*)"/.exec(line) ?? [];
    if (name) {
      fields = definition.startsWith("struct") ? [] : undefined;
      yield [name, { markers, isAlias: equals !== undefined, definition: fields ?? qualifyType(definition) }];
    } else if (type && tag !== "-") {
      const [jsonName = "", ...options] = (tag ?? "").split(",");
      fields?.push({ type: qualifyType(type), jsonName, omitEmpty: options.includes("omitempty"), markers });
    } else if (line === "}") {
      fields = undefined;
    }
    markers = [];
  }
}

/**
 * Returns the value of each marker called `name`: `port` for `listMapKey=port`, and "" for a marker without a value.
 */
export function getMarkerValues({ markers }: { markers: string[] }, name: string): string[] {
  return markers.filter((marker) => marker.split("=")[0] === name).map((marker) => marker.slice(name.length + 1));
}
