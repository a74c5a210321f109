import type { LogCode } from "../../util/codes.ts";
import { formatTruncatedList, pluralize } from "../../util/format.ts";
import { parseUrn } from "../../util/urn.ts";
import { type CommandResult, colorize, EXIT_CODE } from "../output.ts";
import type { EngineEvents, Message, Step } from "../preview/engine-events.ts";
import { deduplicateMessages } from "../preview/engine-events.ts";
import type { PreviewReport } from "../preview/report.ts";
import { formatImpact } from "../preview/text.ts";
import { formatSection } from "../report/terminal.ts";

/** The report's sections, in order. `key` is the section's key in the `--json` output. */
const SECTIONS = [
  { key: "droppedFields", title: "Unknown fields that the API server prunes", code: "UnknownField" },
  { key: "drift", title: "Drift", code: "Drift" },
  { key: "generatedValues", title: "Values that charts regenerate", code: "GeneratedValue" },
  { key: "errors", title: "Errors", code: undefined },
  { key: "notes", title: "Other messages", code: undefined },
] as const satisfies { key: string; title: string; code: LogCode | undefined }[];
type SectionKey = (typeof SECTIONS)[number]["key"];

const MAX_LISTED_FIELDS = 8;

/**
 * Returns the report on the previews of `stack` without and with a refresh. `report` is what `evenkeel preview` shows
 * of `plain`. `refreshed` is absent if `plain` failed.
 */
export function buildReport(
  stack: string,
  report: PreviewReport,
  plain: EngineEvents,
  refreshed?: EngineEvents,
): CommandResult {
  const isChange = ({ operation }: Step): boolean => operation !== "same";
  const steps = plain.steps.filter(({ urn }) => plain.isKubernetesUrn(urn));
  const changes = steps.filter(isChange);
  const otherChanges = plain.steps.filter(isChange).length - changes.length;
  const isComplete = refreshed?.exitCode === 0;
  const isNoOp = plain.exitCode === 0 && changes.length === 0;

  const json: Record<string, unknown> = { stack, complete: isComplete, noOp: isNoOp, resources: steps.length };
  json.changes = changes.map(({ urn, operation, fields }) => ({ urn, operation, fields }));
  Object.assign(json, { otherChanges, objects: report.objects });
  const sections = [formatSection("Changes", changes.map(formatStep)), formatImpact(report)];
  const messagesByKey = Map.groupBy(collectMessages(plain, refreshed), (message) => classifyMessage(message, plain));
  for (const { key, title } of SECTIONS) {
    const messages = messagesByKey.get(key) ?? [];
    json[key] = messages.map(({ code, ...message }) => message);
    const items = messages.map((message) => formatMessage(message, plain));
    sections.push(formatSection(title, items));
  }
  const summary = [
    colorize(["bold", isNoOp ? "green" : "yellow"], formatConclusion(plain, steps.length, changes.length)),
    changes.length > 0 && "Undeployed changes of the program count too: compare with a plain `pulumi preview`.",
    otherChanges > 0 &&
      `The preview also changes ${pluralize(otherChanges, "resource")} that Evenkeel does not manage.`,
    refreshed && !isComplete && "The refresh failed, so there may be more drift.",
    "This command changed nothing.",
  ];
  const exitCode = !isComplete ? EXIT_CODE.error : isNoOp ? EXIT_CODE.success : EXIT_CODE.checkFailed;
  return { exitCode, text: [...sections.flat(), summary.filter(Boolean).join("\n")].join("\n\n"), json };
}

function formatConclusion({ exitCode }: EngineEvents, resourceCount: number, changeCount: number): string {
  if (exitCode !== 0) return "The preview failed. If it succeeds without Evenkeel, do not switch yet.";
  if (resourceCount === 0) return "Switching is a no-op: this stack has no Kubernetes resources.";
  const resources = pluralize(resourceCount, "Kubernetes resource");
  if (changeCount === 0) return `Switching is a no-op: ${resources}, and none would change.`;
  return `Switching is not a no-op: the next update would change ${changeCount} of ${resources}.`;
}

/** Returns the distinct messages of both previews, and one for each resource that a refresh did not find. */
function collectMessages(plain: EngineEvents, refreshed: EngineEvents | undefined): Message[] {
  const messages = (refreshed ? [plain, refreshed] : [plain]).flatMap((preview): Message[] => [
    // What an update would do after a refresh is not an effect of switching.
    ...preview.messages.filter(
      (message) => preview === plain || message.severity !== "info" || classifyMessage(message, preview) !== "notes",
    ),
    ...preview.deletedUrns.map((urn) => ({ urn, severity: "warning", text: "it has been deleted.", code: "Drift" })),
  ]);
  return deduplicateMessages(messages);
}

/** Returns the section of a message, or `undefined` for the output of the program and of other providers. */
function classifyMessage({ urn, severity, code }: Message, preview: EngineEvents): SectionKey | undefined {
  if (severity === "error") return code === "UnknownField" ? "droppedFields" : "errors";
  if (urn !== undefined && !preview.isKubernetesUrn(urn)) return undefined;
  const section = code && SECTIONS.find((candidate) => candidate.code === code);
  if (section) return section.key;
  // The messages of an invoke have no URN.
  return urn !== undefined || severity === "warning" ? "notes" : undefined;
}

function getKind(urn: string): string {
  const { type } = parseUrn(urn);
  return type.startsWith("pulumi:providers:") ? "Provider" : type.slice(type.lastIndexOf(":") + 1);
}

const formatResource = (urn: string): string => `${getKind(urn)} ${parseUrn(urn).name}`;

function formatStep({ urn, operation, fields }: Step): string {
  const fieldList = fields.length > 0 ? `: ${formatTruncatedList(fields, MAX_LISTED_FIELDS)}` : "";
  return `${operation} ${formatResource(urn)}${fieldList}`;
}

/** Prefixes `text` with its resource, unless it starts with that resource's kind and so identifies the object. */
function formatMessage({ urn, text, code }: Message, preview: EngineEvents): string {
  if (!urn || !preview.isKubernetesUrn(urn)) return text;
  // A message about generated values names the chart, whose name may differ from the resource's.
  const subject = code === "GeneratedValue" ? formatResource(urn) : getKind(urn).replace(/Patch$/, "");
  return text.startsWith(`${subject} `) ? text : `${formatResource(urn)}: ${text}`;
}
