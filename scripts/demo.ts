import { styleText } from "node:util";
import { buildKubeconfig } from "../sandbox/access.ts";
import { buildEvenkeel, runMain } from "../sandbox/entry-point.ts";
import { createTemporaryDirectory } from "../sandbox/processes.ts";
import { createIsolatedEnvironment } from "../sandbox/pulumi/environment.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { resolveTool } from "../sandbox/toolchain.ts";
import { demoHelm, oldestEngine } from "../sandbox/tools.ts";
import { Example } from "./demo-example.ts";

const printHeading = (heading: string): void => console.log(`\n${styleText("bold", `== ${heading}`)}\n`);

async function showApplication(shop: Example): Promise<void> {
  printHeading("Deploy examples/shop, an ordinary program on the published @pulumi/kubernetes SDK");
  await shop.runPulumi("up", { changeCount: 3 });

  printHeading("The program is unchanged, so the preview shows no diff");
  await shop.runPulumi("preview --diff", { changeCount: 0 });

  printHeading("2Gi is the same quantity as 2048Mi, so there is still no diff");
  shop.setConfig("memory", "2Gi");
  await shop.runPulumi("preview --diff", { changeCount: 0 });

  printHeading("2G is a different quantity, so the change is previewed and then applied");
  shop.setConfig("memory", "2G");
  await shop.runPulumi("preview --diff", { changeCount: 1 });
  await shop.runPulumi("up", { changeCount: 1 });

  printHeading("A failed rollout reports its cause (in the sandbox, the image `crash` crashes)");
  shop.setConfig("image", "crash");
  shop.setConfig("progressDeadlineSeconds", "3");
  await shop.runPulumi("up --diff", { fails: true, message: /CrashLoopBackOff/ });

  printHeading("Destroy the stack");
  await shop.runPulumi("destroy", { changeCount: 3 });
}

async function showMisplacedField(gateway: Example): Promise<void> {
  printHeading(
    "An unknown field that the API server would prune fails the preview, although its CRD is not installed yet",
  );
  gateway.setConfig("misplace", "true");
  await gateway.runPulumi("preview", { fails: true, message: /spec\.kubeSpec\.service/ });
}

async function showGeneratedValues(chart: Example): Promise<void> {
  printHeading("A chart that calls genCA renders a new certificate every time, but its second run shows no diff");
  await chart.runPulumi("up", { changeCount: 3 });
  await chart.runPulumi("preview --diff", { changeCount: 0 });
}

async function showRelease(release: Example): Promise<void> {
  printHeading("A Release's preview shows how a changed value affects the chart's objects");
  await release.runPulumi("up", { changeCount: 1 });
  release.setConfig("size", "large");
  await release.runPulumi("preview --diff", { changeCount: 1, message: /Deployment default\/cache.*4Gi/s });
}

await runMain(async () => {
  printHeading("Build Evenkeel, and start a real Kubernetes control plane on loopback");
  const pendingBuild = process.argv.includes("--no-build") || buildEvenkeel();
  const [sandbox, engine, helm] = await Promise.all([
    Sandbox.start(),
    resolveTool(oldestEngine),
    resolveTool(demoHelm),
    pendingBuild,
  ]);
  console.log(`The API server is at ${sandbox.access.server}. Your own kubeconfig and stacks are not touched.`);
  const directory = createTemporaryDirectory("evenkeel-demo-");
  const options = {
    directory,
    engine,
    env: createIsolatedEnvironment(directory, buildKubeconfig(sandbox.access), [helm]),
  };

  await showApplication(new Example("shop", options));
  await showMisplacedField(new Example("gateway", options));
  await showGeneratedValues(new Example("webhook-chart", options));
  await showRelease(new Example("release", options));

  await sandbox.stop();
  printHeading("Done. The sandbox has stopped; the README says how to use Evenkeel in a project of your own");
});
