import { isAscii } from "node:buffer";
import { hash } from "node:crypto";
import { copyFile, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { type BuildOptions, build } from "esbuild";
import { NOTICES_FILE } from "../src/system/installation.ts";
import { joinNotices, listLicenseFiles } from "./license-notices.ts";

const root = fileURLToPath(new URL("..", import.meta.url));
/** CPU profiles need the original function names. */
const minifyIdentifiers = !process.env.EVENKEEL_KEEP_NAMES;

/** Returns a digest of the bundles' inputs, which they use as their cache key. */
async function computeBuildId(): Promise<string> {
  const sources = await readdir(join(root, "src"), { recursive: true, withFileTypes: true });
  const files = sources.filter((entry) => entry.isFile()).map(({ parentPath, name }) => join(parentPath, name));
  const texts = await Promise.all(
    [...files.sort(), "package-lock.json", "scripts/build.ts"].map((file) => readText(file)),
  );
  return hash("sha256", [...texts, minifyIdentifiers].join("\0")).slice(0, 16);
}

/** Builds one bundle, and returns the paths of the source files that it includes. */
async function buildBundle(options: BuildOptions): Promise<string[]> {
  const { metafile } = await build({
    absWorkingDir: root,
    bundle: true,
    platform: "node",
    target: "node26",
    minifyIdentifiers,
    minifySyntax: true,
    minifyWhitespace: true,
    logLevel: "warning",
    ...options,
    define: { "process.env.EVENKEEL_BUILD": JSON.stringify(buildId), ...options.define },
    metafile: true,
  });
  return Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs));
}

const readText = (...path: string[]): Promise<string> => readFile(resolve(root, ...path), "utf8");
const getPackageDirectory = (file: string): string | undefined => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file)?.[0];

async function readCopyrightHeaders(files: string[]): Promise<string[]> {
  const sources = await Promise.all(files.map((file) => readText(file)));
  return sources
    .map((source) => /^(?:\/\/.*\n)*/.exec(source)?.[0] ?? "")
    .filter((header) => header.includes("Copyright"));
}

async function readReadmeLicense(directory: string): Promise<string[]> {
  const readme = await readText(directory, "README.md").catch(() => "");
  return /^#+ licen[cs]e\s+(.*Copyright.*)/ims.exec(readme)?.slice(1) ?? [];
}

/**
 * Returns the license files of the package in `directory`. If it has none, returns its copyright headers in
 * `bundledFiles` and the license section of its README.
 */
async function readLicenseNotice(directory: string, bundledFiles: string[]): Promise<string> {
  const { name, version, license } = JSON.parse(await readText(directory, "package.json"));
  const files = await listLicenseFiles(resolve(root, directory));
  const texts =
    files.length > 0
      ? await Promise.all(files.map((file) => readText(file)))
      : [
          ...(await readCopyrightHeaders(bundledFiles.filter((file) => getPackageDirectory(file) === directory))),
          ...(await readReadmeLicense(directory)),
        ];
  if (texts.length === 0) throw new Error(`${name} is bundled, but has no license notice to ship with it.`);
  return [`${name} ${version} (${license})`, ...new Set(texts)].join("\n\n");
}

/** Builds an entry point of the plugin. `rootPath` is the path of the installation relative to its `__dirname`. */
function buildEntryPoint(entryPoint: string, outfile: string, rootPath: string): Promise<string[]> {
  return buildBundle({
    entryPoints: [entryPoint],
    outfile,
    define: MODULE_DIRECTORY_DEFINE,
    banner: {
      js: `"use strict";const moduleDirectory=require("node:path").join(__dirname,"${rootPath}/dist/plugin");`,
    },
  });
}

/** CommonJS has no `import.meta`. Like a source file's, `moduleDirectory` is two directories below the root. */
const MODULE_DIRECTORY_DEFINE = { "import.meta.dirname": "moduleDirectory" };

/** Files that are copied to dist/. `readBundledFile` reads any file there, also in the single executable. */
const COPIED_FILES = ["src/cli/install/launchers/launcher.sh", "src/cli/install/launchers/launcher.cmd"];

/** Large packages that most runs do not need. Each is a separate bundle that the plugin loads on demand. */
const LAZY_PACKAGES = ["bcryptjs", "json-p3", "oauth4webapi", "pg", "re2js", "socks"];

await rm(join(root, "dist"), { recursive: true, force: true });
const buildId = await computeBuildId();
const bundles = await Promise.all([
  buildEntryPoint("src/plugin/start.ts", "dist/start.cjs", ".."),
  buildEntryPoint("src/plugin/start-executable.ts", "dist/start-executable.cjs", "."),
  // One script, so that run-bundle.ts can cache its compiled code. Dynamically imported modules still run on demand.
  buildBundle({
    entryPoints: ["src/plugin/main.ts"],
    outfile: "dist/plugin.cjs",
    supported: { "dynamic-import": false },
    // gRPC needs this only for channelz and ORCA, which are disabled.
    external: ["@grpc/proto-loader", ...LAZY_PACKAGES.map((name) => `./${name}.cjs`)],
    alias: Object.fromEntries(LAZY_PACKAGES.map((name) => [name, `./${name}.cjs`])),
    legalComments: "none",
    define: MODULE_DIRECTORY_DEFINE,
    banner: { js: '(function(require,moduleDirectory){"use strict";const module={exports:{}};' },
    footer: { js: "return module.exports})" },
  }),
  ...LAZY_PACKAGES.map((name) => buildBundle({ entryPoints: [name], outfile: `dist/${name}.cjs` })),
  buildBundle({
    entryPoints: ["src/cli/main.ts"],
    outdir: "dist/cli",
    // Each import() becomes a separate chunk, so a command parses only what it needs.
    splitting: true,
    format: "esm",
    // Bundled CommonJS libraries require Node's built-in modules.
    banner: { js: 'import{createRequire as makeRequire}from"node:module";const require=makeRequire(import.meta.url);' },
  }),
]);
// The single executable's entry point can load only CommonJS.
await writeFile(join(root, "dist/cli/start.cjs"), 'import("./main.js");\n');
for (const file of COPIED_FILES) await copyFile(join(root, file), join(root, "dist", basename(file)));
if (!isAscii(await readFile(join(root, "dist/plugin.cjs")))) {
  throw new Error("dist/plugin.cjs must be ASCII. Escape non-ASCII characters in regular expressions.");
}
const bundledFiles = bundles.flat().sort();
const packages = new Set(bundledFiles.flatMap((file) => getPackageDirectory(file) ?? []));
const notices = await Promise.all([...packages].map((directory) => readLicenseNotice(directory, bundledFiles)));
const introduction = "Evenkeel's code includes these packages. The Apache License is in Evenkeel's LICENSE file.";
await writeFile(join(root, "dist", NOTICES_FILE), joinNotices([introduction, ...notices]));
