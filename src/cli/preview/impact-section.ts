/** One kind of finding. To report another kind in both formats, add a section to `buildImpactSections`. */
export interface ImpactSection {
  title: string;
  /** Such as `3 workloads, 12 Pods`. */
  count: string;
  /** Every finding, most important first. */
  rows: { subject: string; detail: string }[];
  /** The short form of the findings, for the summary table. */
  highlights: string[];
  /** What the report says if there are no `rows`, such as `no data loss`. */
  absence?: string;
}
