// The engine's Delete does not say why a resource is deleted. A child that dropped out of its component's output is
// told from one whose component left the program by the components that this run has rendered.

import { getGroupKind, getObjectRef, type ObjectRef } from "../kinds/object.ts";
import { getReleaseNames } from "../kinds/release-labels.ts";
import { SharedList } from "../system/shared-list.ts";
import type { JsonObject } from "../util/json.ts";
import { parseUrn } from "../util/urn.ts";

const CHART_V3 = "kubernetes:helm.sh/v3:Chart";
const CHART_V4 = "kubernetes:helm.sh/v4:Chart";

/** A component whose children the provider registers. */
export interface ConstructedComponent {
  readonly urn: string;
  /** Its `resourcePrefix`, or else its name. The name of each child starts with it. */
  readonly prefix: string;
  /** Aliases included. */
  readonly childUrns: readonly string[];
  /** The children whose namespace is that of the kubeconfig context. */
  readonly ambientRefs: readonly ObjectRef[];
}

/** The output of an invoke, whose component the SDK registers. The provider never learns that component's URN. */
interface InvokedComponent {
  /** The component types that call this invoke. */
  readonly types: readonly string[];
  /** The release names in the labels of the output. */
  readonly releaseNames: readonly string[];
  /** `KIND NAME` of each object. */
  readonly objectKeys: readonly string[];
}

/** Whether `urn` is a child of a chart, a manifest or a Kustomize directory. */
export function isComponentChild(urn: string): boolean {
  return /^kubernetes:(helm\.sh|yaml|kustomize)/.test(parseUrn(urn).parentTypes.at(-1) ?? "");
}

/** Whether `urn` is a child of a component whose children the provider registers. */
export function isConstructedChild(urn: string): boolean {
  return /^kubernetes:(helm\.sh\/v4|yaml\/v2|kustomize\/v2):/.test(parseUrn(urn).parentTypes.at(-1) ?? "");
}

export class ComponentRegistry {
  readonly #constructed = new SharedList<ConstructedComponent>("constructed");
  readonly #invoked = new SharedList<InvokedComponent>("invoked");
  #isShared = false;

  addConstructed(component: ConstructedComponent): void {
    this.#constructed.add(component);
  }

  addInvoked(types: readonly string[], objects: readonly JsonObject[]): void {
    const releaseNames = [...new Set(objects.flatMap(getReleaseNames))];
    this.#invoked.add({ types, releaseNames, objectKeys: objects.map(getKindAndName) });
  }

  /**
   * Makes the registry readable by the other provider processes of this run. Call it when resources move to this
   * provider, as in an SDK upgrade: a child that dropped out is then deleted by the process of its previous provider.
   */
  share(): void {
    if (this.#isShared) return;
    this.#constructed.publish();
    this.#invoked.publish();
    this.#isShared = true;
  }

  /**
   * Whether the child `urn`, which records `object` and which this run has not checked, dropped out of the output of a
   * component that is still in the program. `isUpdate` is false if the run may be `destroy --run-program`.
   */
  isPruned(urn: string, object: JsonObject, isUpdate: boolean): boolean {
    if (!isComponentChild(urn)) return false;
    const constructed = [...this.#constructed.items, ...this.#constructed.readOthers()];
    if (constructed.some(({ childUrns }) => childUrns.includes(urn))) return false;
    if (constructed.some((component) => mayBeParent(component, urn))) return true;

    const parentType = parseUrn(urn).parentTypes.at(-1) ?? "";
    const shared = this.#invoked.readOthers();
    const invoked = [...this.#invoked.items, ...shared].filter(({ types }) => types.includes(parentType));
    const isRendered = invoked.some(({ objectKeys }) => objectKeys.includes(getKindAndName(object)));
    if (invoked.length === 0 || (isRendered && !isUpdate && shared.length === 0)) return false;
    return parentType !== CHART_V3 || invoked.some((chart) => mayBeInChart(object, chart));
  }

  /** Returns the child that has the kind and name of `ref` in the namespace of the kubeconfig context, if another. */
  findAmbientCopy(urn: string, ref: ObjectRef): ObjectRef | undefined {
    return this.#constructed.items
      .filter((component) => mayBeParent(component, urn) && !component.childUrns.includes(urn))
      .flatMap(({ ambientRefs }) => ambientRefs)
      .find((it) => getGroupKind(it) === getGroupKind(ref) && it.name === ref.name && it.namespace !== ref.namespace);
  }
}

/** A child's URN holds the types of its parents but not their names, so the prefix of its own name decides. */
function mayBeParent({ urn, prefix }: ConstructedComponent, childUrn: string): boolean {
  const [component, child] = [parseUrn(urn), parseUrn(childUrn)];
  const hasParentType = (type: string): boolean => [...component.parentTypes, type].join() === child.parentTypes.join();
  // A Chart v4 takes over from a Chart v3, whose children have no such prefix.
  if (component.type === CHART_V4 && hasParentType(CHART_V3) && child.name.includes(component.name)) return true;
  const hasPrefix = [prefix, component.name].some((it) => child.name.startsWith(`${it}:`));
  return hasParentType(component.type) && (hasPrefix || !child.name.includes(":"));
}

/** False only if `object` is labeled with a release name that nothing in the output of `chart` has. */
function mayBeInChart(object: JsonObject, chart: InvokedComponent): boolean {
  const names = getReleaseNames(object);
  if (names.length === 0 || chart.releaseNames.length === 0) return true;
  return names.some((name) => chart.releaseNames.some((other) => name.includes(other)));
}

function getKindAndName(object: JsonObject): string {
  return `${object.kind} ${getObjectRef(object).name}`;
}
