import { hash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import type { ObjectRef } from "../../kinds/object.ts";
import { CRD_GROUP_KIND, getGroupKind, getObjectRef } from "../../kinds/object.ts";
import { writeFileAtomically } from "../../system/files.ts";
import { asObject } from "../../util/json.ts";
import { getErrorMessage, ignoreProviderError, ProviderError } from "../../util/provider-error.ts";
import { parseYaml } from "../../yaml/read.ts";

const CRD_DIRECTORY = "0-crd";
const MANIFEST_DIRECTORY = "1-manifest";
const HASH_LENGTH = 8;

export interface ManifestFile {
  path: string;
  /** `undefined` if the file does not exist. */
  content: string | undefined;
}

/** Returns a key that is equal for two references only if they share a file. Throws if `ref` cannot name one. */
export function getFileIdentity(ref: ObjectRef): string {
  const { apiVersion, kind, namespace = "default", name } = ref;
  if (/[/\\]/.test(getBaseName(ref))) {
    throw new ProviderError("its name, namespace or kind contains a slash, so it cannot name a file.", {
      code: "InvalidInput",
      hint: "Remove the slash. Kubernetes would reject it too.",
    });
  }
  return JSON.stringify([apiVersion, kind, namespace, name]);
}

function getBaseName({ apiVersion, kind, namespace = "default", name }: ObjectRef): string {
  return `${apiVersion.replace(/[/:]/g, "_")}-${kind.toLowerCase()}-${namespace}-${name}`;
}

/**
 * The files of render mode, one per object.
 *
 * The Go provider's file names are ambiguous: `shop/api-config` and `shop-api/config` get the same one, and some file
 * systems ignore case. So if another object's file has that name, in any case, a hash of the identity is appended.
 * All I/O is synchronous, so that concurrent requests cannot choose the same name.
 */
export class ManifestFiles {
  readonly #outputDirectory: string;
  /** The lowercase paths that existed at the first use, or were written since. */
  #usedPaths: Set<string> | undefined;
  readonly #writtenPaths = new Set<string>();
  /** The last argument of `findSharedFile` for each default path. */
  readonly #deployedRefs = new Map<string, ObjectRef>();

  constructor(outputDirectory: string) {
    this.#outputDirectory = resolve(outputDirectory);
  }

  /** Returns the file of `ref`, or the path at which to create it. A file with `ownContent` is not parsed for its owner. */
  read(ref: ObjectRef, ownContent?: string): ManifestFile {
    const hashedPath = this.#getPath(ref, `-${hash("sha256", getFileIdentity(ref)).slice(0, HASH_LENGTH)}`);
    const hashedFile = readManifestFile(hashedPath);
    if (hashedFile.content !== undefined) return hashedFile;
    const defaultFile = readManifestFile(this.#getPath(ref));
    if (ownContent !== undefined && defaultFile.content === ownContent) return defaultFile;
    const isTaken =
      defaultFile.content === undefined ? this.#hasCaseVariant(defaultFile.path) : hasOtherOwner(defaultFile, ref);
    return isTaken ? hashedFile : defaultFile;
  }

  /** Writes the file of `ref` with mode 0600, and returns its path. */
  write(ref: ObjectRef, content: string): string {
    const { path } = this.read(ref);
    accessPath(path, () => {
      for (const directory of this.#getDirectories()) mkdirSync(directory, { recursive: true, mode: 0o700 });
      writeFileAtomically(path, content);
    });
    this.#usedPaths?.add(path.toLowerCase());
    this.#writtenPaths.add(path);
    return path;
  }

  remove(ref: ObjectRef): void {
    const { path } = this.read(ref);
    accessPath(path, () => rmSync(path, { force: true }));
  }

  /** Finds another object in the state that was written to the file of `ref`. Call it for each object in the state. */
  findSharedFile(ref: ObjectRef): { path: string; otherRef: ObjectRef } | undefined {
    const path = this.#getPath(ref);
    const otherRef = this.#deployedRefs.get(path) ?? ref;
    this.#deployedRefs.set(path, ref);
    if (getFileIdentity(otherRef) === getFileIdentity(ref) || this.#writtenPaths.has(path)) return undefined;
    const isShared = existsSync(path) && [ref, otherRef].some((each) => this.read(each).content === undefined);
    return isShared ? { path, otherRef } : undefined;
  }

  #getPath(ref: ObjectRef, suffix = ""): string {
    const directory = getGroupKind(ref) === CRD_GROUP_KIND ? CRD_DIRECTORY : MANIFEST_DIRECTORY;
    return join(this.#outputDirectory, directory, `${getBaseName(ref)}${suffix}.yaml`);
  }

  #getDirectories(): string[] {
    return [CRD_DIRECTORY, MANIFEST_DIRECTORY].map((name) => join(this.#outputDirectory, name));
  }

  /** `path` does not exist. The directories are listed again only to confirm a match, which may have been deleted. */
  #hasCaseVariant(path: string): boolean {
    if (this.#usedPaths?.has(path.toLowerCase()) === false) return false;
    const paths = this.#getDirectories()
      .filter((directory) => existsSync(directory))
      .flatMap((directory) => accessPath(directory, () => readdirSync(directory)).map((name) => join(directory, name)));
    this.#usedPaths = new Set(paths.map((each) => each.toLowerCase()));
    return this.#usedPaths.has(path.toLowerCase());
  }
}

/** A file that does not parse, or whose object would have another file name, is an edited file of `ref`. */
function hasOtherOwner({ path, content = "" }: ManifestFile, ref: ObjectRef): boolean {
  try {
    const owner = getObjectRef(asObject(parseYaml(content, path)[0]));
    const hasSameName = getBaseName(owner).toLowerCase() === getBaseName(ref).toLowerCase();
    return hasSameName && getFileIdentity(owner) !== getFileIdentity(ref);
  } catch (error) {
    return ignoreProviderError(error) ?? false;
  }
}

function readManifestFile(path: string): ManifestFile {
  return accessPath(path, () => {
    try {
      return { path, content: readFileSync(path, "utf8") };
    } catch (error) {
      // A name may be too long only with the hash appended.
      const isAbsent = ["ENOENT", "ENAMETOOLONG"].includes(String((error as NodeJS.ErrnoException).code));
      if (isAbsent) return { path, content: undefined };
      throw error;
    }
  });
}

function accessPath<T>(path: string, operation: () => T): T {
  try {
    return operation();
  } catch (cause) {
    throw new ProviderError(`${path} cannot be used: ${getErrorMessage(cause)}`, {
      code: "FileSystemError",
      hint: "Check renderYamlToDirectory, and the directory's permissions.",
      cause,
    });
  }
}
