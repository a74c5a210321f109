import { existsSync, globSync, readFileSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { resolveTool, type Tool } from "../../sandbox/toolchain.ts";
import { defineCondaTool } from "../../sandbox/tools.ts";

/** Node's LICENSE includes the notices of V8, OpenSSL and the other libraries that are linked into it. */
const LICENSE_PREFIX = "Node.js is licensed";
const MAJOR_VERSION = Number.parseInt(process.versions.node, 10);

const condaNode = defineCondaTool("node", `nodejs=${MAJOR_VERSION}`, ["--no-deps"]);
/** Conda keeps a package's license in its package cache, so this tool copies it to the installation. */
const licensedNode: Tool = {
  ...condaNode,
  release: `${condaNode.release}-license`,
  async install(conda, directory) {
    await condaNode.install(conda, directory);
    const [record = ""] = globSync(join(directory, "conda-meta/nodejs-*.json"));
    const { extracted_package_dir: packageDirectory } = JSON.parse(readFileSync(record, "utf8"));
    await cp(join(packageDirectory, "info/licenses/LICENSE"), join(directory, "LICENSE"));
  },
};

/** Returns the LICENSE file that an official distribution has beside the Node at `executable`, or above it. */
function findLicense(executable: string): string | undefined {
  return ["../LICENSE", "../../LICENSE"]
    .map((path) => join(executable, path))
    .filter((file) => existsSync(file))
    .map((file) => readFileSync(file, "utf8"))
    .find((text) => text.startsWith(LICENSE_PREFIX));
}

/** Returns the license notice of this Node. If it was installed without one, uses that of its major version on conda-forge. */
export async function readNodeLicense(): Promise<string> {
  const license = findLicense(process.execPath) ?? findLicense(await resolveTool(licensedNode));
  if (!license)
    throw new Error(`No LICENSE file was found for ${process.execPath}. Use an official Node distribution.`);
  return `The executable includes Node.js ${process.versions.node}.\n\n${license}`;
}
