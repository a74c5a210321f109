import type { JsonObject } from "../../util/json.ts";
import type { ProviderError } from "../../util/provider-error.ts";

/** A template whose desired size differs from its live one. */
export interface Resize {
  readonly templateName: string;
  readonly liveSize: string;
  readonly desiredSize: string;
}

/** A PVC that requests less than its template's desired size. */
export interface PvcExpansion {
  readonly pvc: JsonObject;
  readonly resize: Resize;
}

/** Expands a StatefulSet's PVCs, and then recreates it with its Pods orphaned, since its templates are immutable. */
export interface VolumeExpansion {
  readonly resizes: readonly Resize[];
  readonly pvcs: readonly PvcExpansion[];
  /** An earlier run was interrupted while it recreated the StatefulSet. */
  readonly isResumed: boolean;
  /** Why the volumes cannot be resized. Update throws it. */
  readonly error?: ProviderError | undefined;
}
