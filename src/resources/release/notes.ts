import type { Capabilities } from "../../helm/capabilities.ts";
import { type ChartFiles, isInTemplates, mayBeTemplate, type RenderedObject } from "../../helm/chart.ts";
import { withChartDirectory } from "../../helm/chart-files.ts";
import { createChartRenderer, mayCallLookup } from "../../helm/render.ts";
import type { JsonObject } from "../../util/json.ts";
import {
  getEffectiveValues,
  getRendererOptions,
  getRevisionFiles,
  isTestOnlyHook,
  type PendingRevision,
} from "./render.ts";

export interface NotesAndTests {
  notes: string;
  testHooks: RenderedObject[];
}

const NOTES_KIND = "EvenkeelNotes";
/** `helm template` discards the output of `NOTES.txt`, so a template named `NOTES.txt.yaml` includes it. */
const NOTES_TEMPLATE = Buffer.from(`kind: ${NOTES_KIND}
base64: {{ include (trimSuffix ".yaml" .Template.Name) . | replace "<no value>" "" | b64enc | quote }}`);
/** A hook annotation whose value mentions a test or is computed. */
const TEST_ANNOTATION = /helm\.sh\/hook(?!-)\W*(?:[\w, -]*test|\{\{|\$)/i;

/** Renders the parts of the record of `pending` that are not deployed. Runs Helm only if the chart may have any. */
export async function renderNotesAndTests(
  pending: PendingRevision,
  capabilities: Capabilities,
): Promise<NotesAndTests> {
  const { release, chart } = pending;
  const values = getEffectiveValues(pending);
  const isNotesFile = (name: string): boolean =>
    release.isEnabled("renderSubchartNotes")
      ? isInTemplates(name) && name.endsWith("NOTES.txt")
      : name === "templates/NOTES.txt";
  const notesFiles = [...chart.files.keys()].filter(isNotesFile);
  if (notesFiles.length === 0 && !mayHaveTests(chart.files, values)) return { notes: "", testHooks: [] };

  const files = new Map(getRevisionFiles(pending, capabilities));
  for (const name of notesFiles) files.set(`${name}.yaml`, NOTES_TEMPLATE);
  const options = { ...getRendererOptions(pending, capabilities), postRenderer: undefined, filter: undefined };
  const mode = { lookup: mayCallLookup(chart, values), skipValuesSchema: true };
  const objects = await withChartDirectory(files, (path) => createChartRenderer(options)(path, values, mode));
  const notes = objects
    .filter(({ object }) => object.kind === NOTES_KIND)
    .map(({ object }) => Buffer.from(String(object.base64), "base64").toString());
  return { notes: notes.filter(Boolean).join("\n"), testHooks: objects.filter(isTestOnlyHook) };
}

function mayHaveTests(files: ChartFiles, values: JsonObject): boolean {
  const hasAnnotation = (content: Buffer | string): boolean =>
    content.includes("helm.sh/hook") && TEST_ANNOTATION.test(String(content));
  return (
    [...files].some(([name, file]) => mayBeTemplate(name) && hasAnnotation(file)) ||
    hasAnnotation(JSON.stringify(values))
  );
}
