import { randomUUID } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Access, buildKubeconfig, getAccessFilePath, getEgressSocketPath } from "./access.ts";
import { createCertificateAuthority, issueCertificate, writePrivateKey } from "./certificates.ts";

export interface Ports {
  api: number;
  etcd: number;
  etcdPeer: number;
}

const toLoopbackUrl = (port: number): string => `http://127.0.0.1:${port}`;

/** Writes new credentials, and the files that the flags below refer to, to the control plane's working `directory`. */
export async function writeConfiguration(directory: string, ports: Ports): Promise<Access> {
  await createCertificateAuthority(directory);
  await writePrivateKey(join(directory, "service-accounts.key"));
  const access: Access = {
    directory,
    server: `https://127.0.0.1:${ports.api}`,
    ca: await readFile(join(directory, "ca.crt"), "utf8"),
    token: randomUUID(),
    clientCertificate: await issueCertificate(directory, "client", "/O=system:masters/CN=admin-by-certificate"),
    serverCertificate: await issueCertificate(directory, "server", "/CN=localhost"),
    unauditedToken: randomUUID(),
    auditLog: join(directory, "audit.log"),
  };
  const files = {
    "tokens.csv": `${access.token},admin,admin,system:masters\n${access.unauditedToken},sandbox,sandbox,system:masters\n`,
    kubeconfig: buildKubeconfig(access),
    "controllers.kubeconfig": buildKubeconfig(access, { user: { token: access.unauditedToken } }),
    "audit.log": "",
    "audit-policy.json": JSON.stringify({
      apiVersion: "audit.k8s.io/v1",
      kind: "Policy",
      rules: [{ level: "None", users: ["sandbox", "system:apiserver"] }, { level: "Metadata" }],
    }),
    // Routes the API server's traffic for Services and Nodes to the fake kubelet, which opens no connections.
    "egress.json": JSON.stringify({
      apiVersion: "apiserver.k8s.io/v1beta1",
      kind: "EgressSelectorConfiguration",
      egressSelections: [
        {
          name: "cluster",
          connection: { proxyProtocol: "HTTPConnect", transport: { uds: { udsName: getEgressSocketPath(directory) } } },
        },
      ],
    }),
  };
  for (const [name, content] of Object.entries(files)) await writeFile(join(directory, name), content);
  await writeFile(getAccessFilePath(directory), JSON.stringify(access));
  return access;
}

export const getEtcdFlags = (ports: Ports): string[] => [
  "--data-dir=etcd",
  "--unsafe-no-fsync",
  `--listen-client-urls=${toLoopbackUrl(ports.etcd)}`,
  `--advertise-client-urls=${toLoopbackUrl(ports.etcd)}`,
  `--listen-peer-urls=${toLoopbackUrl(ports.etcdPeer)}`,
  `--initial-advertise-peer-urls=${toLoopbackUrl(ports.etcdPeer)}`,
  `--initial-cluster=default=${toLoopbackUrl(ports.etcdPeer)}`,
];

export const getApiServerFlags = (ports: Ports): string[] => [
  `--etcd-servers=${toLoopbackUrl(ports.etcd)}`,
  `--secure-port=${ports.api}`,
  "--bind-address=127.0.0.1",
  "--advertise-address=127.0.0.1",
  "--endpoint-reconciler-type=none",
  "--service-cluster-ip-range=127.96.0.0/16",
  "--egress-selector-config-file=egress.json",
  "--kubelet-preferred-address-types=InternalIP",
  "--tls-cert-file=server.crt",
  "--tls-private-key-file=server.key",
  "--client-ca-file=ca.crt",
  "--token-auth-file=tokens.csv",
  "--authorization-mode=RBAC",
  "--service-account-issuer=https://localhost",
  "--service-account-key-file=service-accounts.key",
  "--service-account-signing-key-file=service-accounts.key",
  "--allow-privileged",
  "--disable-admission-plugins=TaintNodesByCondition",
  "--audit-policy-file=audit-policy.json",
  "--audit-log-path=audit.log",
  // Readers keep offsets into the log, so it must never rotate.
  "--audit-log-maxsize=100000",
  "--profiling=false",
];

export const CONTROLLER_MANAGER_FLAGS = [
  "--kubeconfig=controllers.kubeconfig",
  "--controllers=*,-nodelifecycle",
  "--leader-elect=false",
  "--secure-port=0",
  "--kube-api-qps=1000",
  "--kube-api-burst=2000",
  "--root-ca-file=ca.crt",
  "--service-account-private-key-file=service-accounts.key",
  "--flex-volume-plugin-dir=volume-plugins",
  "--pvclaimbinder-sync-period=5s",
];
