// The format of THIRD-PARTY-NOTICES.txt.
import { readdir } from "node:fs/promises";
import { join } from "node:path";

/** Returns the paths of the license and notice files in `directory`, without those of its subdirectories. */
export async function listLicenseFiles(directory: string): Promise<string[]> {
  const entries = await readdir(directory, { withFileTypes: true });
  return entries
    .filter((entry) => entry.isFile() && /^(licen[cs]e|notice|copying|patents)(?!.*\.go$)/i.test(entry.name))
    .map(({ name }) => join(directory, name));
}

/** Joins `sections` with horizontal rules. */
export function joinNotices(sections: readonly string[]): string {
  return sections.join(`\n\n${"-".repeat(80)}\n\n`);
}
