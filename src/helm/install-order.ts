/** The order in which Helm installs kinds. Every other kind follows, alphabetically. */
const INSTALL_ORDER = `PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy
  PodDisruptionBudget ServiceAccount Secret SecretList ConfigMap StorageClass PersistentVolume PersistentVolumeClaim
  CustomResourceDefinition ClusterRole ClusterRoleList ClusterRoleBinding ClusterRoleBindingList Role RoleList
  RoleBinding RoleBindingList Service DaemonSet Pod ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler
  StatefulSet Job CronJob IngressClass Ingress APIService`.split(/\s+/);

/** Returns `items` in Helm's install order. Items of one kind keep their order. */
export function sortByKind<T>(items: readonly T[], getKind: (item: T) => string): T[] {
  const getRank = (kind: string): number => INSTALL_ORDER.indexOf(kind) + 1 || INSTALL_ORDER.length + 1;
  return items.toSorted((first, second) => {
    const [a, b] = [getKind(first), getKind(second)];
    return getRank(a) - getRank(b) || Number(a > b) - Number(a < b);
  });
}
