// The plugin's entry point in the npm package.
import { runPluginBundle } from "./run-bundle.ts";

runPluginBundle(require);
