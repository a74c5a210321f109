/** Splits `urn:pulumi:STACK::PROJECT::PARENT$TYPE::NAME`. `parentTypes` is outermost first. `name` may contain `::`. */
export function parseUrn(urn: string): { parentTypes: string[]; type: string; name: string } {
  const [, , qualifiedType = "", ...name] = urn.split("::");
  const parentTypes = qualifiedType.split("$");
  return { type: parentTypes.pop() ?? "", parentTypes, name: name.join("::") };
}

/** Returns the `STACK` of `urn`. */
export function getStackName(urn: string): string {
  return /^urn:pulumi:(.*?)::/.exec(urn)?.[1] ?? "";
}
