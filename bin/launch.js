// biome-ignore-all lint/style/useNodejsImportProtocol: old Node versions do not support the prefix.
const { existsSync } = require("fs");
const { join } = require("path");

function exitWithError(message) {
  console.error(`error: ${message}`);
  process.exit(2);
}

/** Runs `bundle`, a path relative to dist/. Exits with code 2 if Node is too old or the bundle does not exist. */
module.exports = function launch(bundle) {
  if (Number.parseInt(process.versions.node, 10) < 26) {
    exitWithError(`Evenkeel needs Node 26 or later, but ${process.execPath} is ${process.versions.node}.`);
  }
  if (!existsSync(join(__dirname, "../dist", bundle))) {
    exitWithError("this copy of Evenkeel is not built. Run `npm ci` and `npm run build` in its source directory.");
  }
  // Initializing the ES module loader would add several milliseconds to the plugin's startup.
  if (bundle.endsWith(".cjs")) require(`../dist/${bundle}`);
  else import(`../dist/${bundle}`);
};
