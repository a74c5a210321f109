// Writes docs/configuration.md: node scripts/configuration-page.ts > docs/configuration.md
import { ANNOTATIONS, ENV_VARS, PROVIDER_KEYS, type ProviderKey } from "../src/plugin/options.ts";

const formatCode = (text: string | undefined): string => (text ? `\`${text}\`` : "");
const formatTable = (header: string[], rows: string[][]): string =>
  [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
const keys: [string, ProviderKey][] = Object.entries(PROVIDER_KEYS);

console.log(`# Configuration

## Provider settings

Set these on a \`Provider\`, or for the default provider as \`kubernetes:KEY\` in the stack's configuration. A key takes precedence over its environment variable. A boolean setting is disabled unless it is \`true\`.

${formatTable(
  ["Key", "Environment variable", "Description"],
  keys.map(([key, { envVar, description }]) => [formatCode(key), formatCode(envVar), description]),
)}

## Environment variables

${formatTable(
  ["Environment variable", "Description"],
  Object.entries(ENV_VARS).map(([name, description]) => [formatCode(name), description]),
)}

## Annotations

A boolean annotation is enabled only by the exact value \`"true"\`.

${formatTable(
  ["Annotation", "Description"],
  Object.entries(ANNOTATIONS).map(([name, description]) => [formatCode(`pulumi.com/${name}`), description]),
)}`);
