import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

/** A protobuf message by field number. Nested messages remain encoded, so forwarding one needs no decoding. */
export type Fields = Record<number, Uint8Array | string | boolean | undefined>;

export function decodeFields(bytes: Uint8Array): Fields {
  const fields: Fields = {};
  for (const reader = new BinaryReader(bytes); reader.pos < reader.len;) {
    const [number, type] = reader.tag();
    if (type === WireType.LengthDelimited) fields[number] = reader.bytes();
    else if (type === WireType.Varint) fields[number] = reader.bool();
    else reader.skip(type);
  }
  return fields;
}

export function encodeFields(fields: Fields): Buffer {
  const writer = new BinaryWriter();
  for (const [number, value] of Object.entries(fields)) {
    if (typeof value === "boolean") writer.tag(Number(number), WireType.Varint).bool(value);
    else if (typeof value === "string") writer.tag(Number(number), WireType.LengthDelimited).string(value);
    else if (value) writer.tag(Number(number), WireType.LengthDelimited).bytes(value);
  }
  return Buffer.from(writer.finish());
}

export const decodeString = (field: Fields[number]): string => Buffer.from(field as Uint8Array).toString();
