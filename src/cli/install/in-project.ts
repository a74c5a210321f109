import { accessSync, chmodSync, chownSync, constants, existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join, relative, sep } from "node:path";
import { decodeText, writeFileAtomically } from "../../system/files.ts";
import { IS_STANDALONE } from "../../system/installation.ts";
import { prefixError } from "../../util/provider-error.ts";
import { formatRelativePath } from "../output.ts";
import { getEvenkeelVersion, getPluginPath, PACKAGE_VERSION, PLUGIN_EXECUTABLE } from "../package-info.ts";
import { createSetupError, getAncestorDirectories, getProjectPlugins, type Project } from "../project.ts";
import { removeCopy, writeCopy, writePin } from "./copy.ts";
import { withoutProviderEntry, withProviderEntry } from "./project-entry.ts";

const COPY_NAME = ".evenkeel";
const COPY_BIN_PATH = `${COPY_NAME}/bin`;
/** A pin has no `bin` directory, which many projects ignore. */
const PIN_PATH = COPY_NAME;

/**
 * Lists Evenkeel in the file of `project`. Unless it is a dependency, the single executable pins its release there, and
 * the npm package copies itself. `from` is the value of `--from`. Returns a sentence for each action.
 */
export async function installInProject(project: Project, from: string | undefined): Promise<string[]> {
  const listedPath = findListedPath(project);
  const path = selectPath(project, listedPath);
  const editText = (text: string): string => withProviderEntry(listedPath ? withoutProviderEntry(text) : text, path);
  // The edit can fail, so it is computed before anything is written.
  const editedBytes = path !== listedPath && editProjectFile(project, editText);
  const actions = await writeProjectFiles(join(project.root, COPY_NAME), path, from);
  if (editedBytes) saveProjectFile(project, editedBytes);
  if (editedBytes && listedPath) {
    actions.push(`In scripts, replace \`${listedPath}/evenkeel\` with \`${path}/${PLUGIN_EXECUTABLE} evenkeel\`.`);
  }
  return [`${project.label} ${editedBytes ? "now" : "already"} lists ${path} as the kubernetes provider.`, ...actions];
}

/** Returns the path that `project` should list. A pin replaces a copy, and any other listed path is preserved. */
function selectPath(project: Project, listedPath: string | undefined): string {
  if (IS_STANDALONE && listedPath === COPY_BIN_PATH) return PIN_PATH;
  return listedPath ?? findDependencyPath(project) ?? (IS_STANDALONE ? PIN_PATH : COPY_BIN_PATH);
}

/** Writes the copy or the pin that the listed `path` refers to in `directory`. Returns a sentence for each action. */
async function writeProjectFiles(directory: string, path: string, from: string | undefined): Promise<string[]> {
  const name = formatRelativePath(directory);
  if (path === COPY_BIN_PATH) {
    await writeCopy(directory);
    return [`${name} holds a copy of Evenkeel. Commit both, and teammates and CI need only Node.`];
  }
  if (path !== PIN_PATH) return ["Commit it, and teammates and CI get Evenkeel with the project's packages."];
  if (!IS_STANDALONE) return [`${name} was not changed. To update its pin, run this command from a release archive.`];
  const { url } = await writePin(directory, from);
  const source = url ? `from ${url}` : "from EVENKEEL_DOWNLOAD_URL, which they must set";
  return [`${name} pins Evenkeel ${PACKAGE_VERSION}. Commit both, and teammates and CI download it ${source}.`];
}

/** Reverts `installInProject`. Returns a sentence for each action. */
export async function uninstallFromProject(project: Project): Promise<string[]> {
  const isListed = findListedPath(project) !== undefined;
  if (isListed) saveProjectFile(project, editProjectFile(project, withoutProviderEntry));
  const copyDirectory = join(project.root, COPY_NAME);
  return [
    `${project.label} ${isListed ? "no longer lists" : "does not list"} Evenkeel.`,
    ...((await removeCopy(copyDirectory)) ? [`${formatRelativePath(copyDirectory)} is removed.`] : []),
  ];
}

/** Returns the path that `project` lists for Evenkeel, which may not exist. Throws if it lists another provider. */
function findListedPath(project: Project): string | undefined {
  const plugins = getProjectPlugins(project);
  const other = plugins.find(
    ({ section, path, directory }) =>
      section !== "plugins.providers" ||
      !(getEvenkeelVersion(getPluginPath(directory)) || /^\.evenkeel(\/bin)?$|node_modules\/evenkeel\/bin$/.test(path)),
  );
  if (!other) return plugins[0]?.path;
  const hint = "It was not changed. To switch this project to Evenkeel, remove that entry first.";
  throw createSetupError(
    `${project.label} lists another kubernetes plugin under ${other.section}: ${other.path}.`,
    hint,
  );
}

/** Returns the path of Evenkeel in node_modules, relative to `root`, if a package.json of the repository lists it. */
function findDependencyPath({ root }: Project): string | undefined {
  const ancestors = getAncestorDirectories(root);
  const gitRootIndex = ancestors.findIndex((directory) => existsSync(join(directory, ".git")));
  const directories = ancestors.slice(0, Math.max(gitRootIndex, 0) + 1);
  const isDependency = directories
    .map((directory) => join(directory, "package.json"))
    .some((file) => existsSync(file) && /"evenkeel"\s*:/.test(decodeText(readFileSync(file), file)));
  if (!isDependency) return undefined;
  const binDirectory = directories
    .map((directory) => join(directory, "node_modules/evenkeel/bin"))
    .find((directory) => getEvenkeelVersion(getPluginPath(directory)));
  return binDirectory && relative(root, binDirectory).replaceAll(sep, "/");
}

/** Returns the project file's bytes after `edit`, in their original encoding. Throws if the file is read-only. */
function editProjectFile({ file, label, bytes, text }: Project, edit: (text: string) => string): Buffer {
  if (!isWritable(file)) throw createSetupError(`${label} is read-only.`, "Make it writable, and run this again.");
  try {
    const edited = edit(text);
    const bom = bytes.toString("hex", 0, 2);
    if (bom !== "fffe" && bom !== "feff") return Buffer.from(bom === "efbb" ? `\ufeff${edited}` : edited);
    const littleEndian = Buffer.from(`\ufeff${edited}`, "utf16le");
    return bom === "feff" ? littleEndian.swap16() : littleEndian;
  } catch (error) {
    throw prefixError(label, error);
  }
}

/** Checks the mode of `file` too, because root has write access to every file. */
function isWritable(file: string): boolean {
  try {
    accessSync(file, constants.W_OK);
    return (statSync(file).mode & 0o222) !== 0;
  } catch {
    return false;
  }
}

function saveProjectFile({ file }: Project, bytes: Buffer): void {
  const target = realpathSync(file);
  const { mode, uid, gid } = statSync(target);
  writeFileAtomically(target, bytes);
  chmodSync(target, mode);
  if (process.getuid?.() === 0) chownSync(target, uid, gid);
}
