import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

/** The codec of one protobuf field. `empty` returns the value of an absent field. */
export interface FieldCodec<T> {
  empty(): T;
  /** `current` is the value from previous occurrences of the field. */
  read(reader: BinaryReader, current: T): T;
  write(writer: BinaryWriter, number: number, value: T): void;
}

/** A message is also the codec of a field of its type. */
interface MessageCodec<T> extends FieldCodec<T> {
  decode(bytes: Uint8Array): T;
  encode(message: { [K in keyof T]?: T[K] | undefined }): Uint8Array;
}

type Fields = Record<string, readonly [number: number, codec: FieldCodec<unknown>]>;
type Values<F extends Fields> = { [K in keyof F]: F[K][1] extends FieldCodec<infer T> ? T : never };

/** Defines a message. Decoding skips fields that are not in `fields`, and encoding skips `undefined` values. */
export function message<F extends Fields>(fields: F): MessageCodec<Values<F>> {
  const entries = Object.entries(fields);
  const byNumber = new Map(entries.map(([name, [number, codec]]) => [number, { name, codec }]));
  const self: MessageCodec<Values<F>> = {
    empty: () => self.decode(new Uint8Array()),
    read: (reader) => self.decode(reader.bytes()),
    write: (writer, number, value) => bytes.write(writer, number, self.encode(value)),
    decode(encoded) {
      const result = Object.fromEntries(entries.map(([name, [, codec]]) => [name, codec.empty()]));
      const reader = new BinaryReader(encoded);
      while (reader.pos < reader.len) {
        const [number, wireType] = reader.tag();
        const field = byNumber.get(number);
        if (field) result[field.name] = field.codec.read(reader, result[field.name]);
        else reader.skip(wireType, number);
      }
      return result as Values<F>;
    },
    encode(values) {
      const writer = new BinaryWriter();
      for (const [name, [number, codec]] of entries) {
        if (values[name] !== undefined) codec.write(writer, number, values[name]);
      }
      return writer.finish();
    },
  };
  return self;
}

/** Defines a scalar field that is read and written by the reader's and writer's method `type`. */
function scalar<T>(type: "string" | "bytes" | "bool" | "int32" | "double", wireType: WireType, zero: T): FieldCodec<T> {
  return {
    empty: () => zero,
    read: (reader) => reader[type]() as T,
    write: (writer, number, value) => writer.tag(number, wireType)[type](value as never),
  };
}

export const string = scalar<string>("string", WireType.LengthDelimited, "");
export const bytes = scalar<Uint8Array>("bytes", WireType.LengthDelimited, new Uint8Array());
export const bool = scalar<boolean>("bool", WireType.Varint, false);
export const int32 = scalar<number>("int32", WireType.Varint, 0);
export const double = scalar<number>("double", WireType.Bit64, 0);

export const int64: FieldCodec<number> = {
  empty: () => 0,
  read: (reader) => Number(reader.int64()),
  write: (writer, number, value) => writer.tag(number, WireType.Varint).int64(value),
};

/** Defines an enum field. `names` are in the order of their numbers. */
export function enumeration<const T extends string>(...names: [T, ...T[]]): FieldCodec<T> {
  return {
    empty: () => names[0],
    read: (reader) => names[reader.int32()] ?? names[0],
    write: (writer, number, value) => int32.write(writer, number, names.indexOf(value)),
  };
}

/** Defines a field whose absence differs from its zero value. */
export function optional<T>(codec: FieldCodec<T>): FieldCodec<T | undefined> {
  return { empty: () => undefined, read: (reader) => codec.read(reader, codec.empty()), write: codec.write };
}

/** Defines a repeated string or message field. Packed numbers are not supported. */
export function repeated<T>(codec: FieldCodec<T>): FieldCodec<T[]> {
  return {
    empty: () => [],
    read(reader, current) {
      current.push(codec.read(reader, codec.empty()));
      return current;
    },
    write(writer, number, values) {
      for (const value of values) codec.write(writer, number, value);
    },
  };
}

export function map<T>(codec: FieldCodec<T>): FieldCodec<Map<string, T>> {
  const entry = message({ key: [1, string], value: [2, codec] });
  return {
    empty: () => new Map(),
    read(reader, current) {
      const { key, value } = entry.decode(reader.bytes());
      return current.set(key, value as T);
    },
    write(writer, number, values) {
      for (const [key, value] of values) bytes.write(writer, number, entry.encode({ key, value: value as never }));
    },
  };
}
