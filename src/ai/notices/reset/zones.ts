/** Where an abbreviation has several meanings, the commonest is first, then the zones that mean their own time by it. */
const ABBREVIATIONS = new Map(
  Object.entries({
    "UTC UT GMT Z WET": "+00:00",
    "BST WEST CET WAT": "+01:00",
    "CEST EET SAST CAT": "+02:00",
    "EEST MSK EAT TRT IDT": "+03:00",
    GST: "+04:00",
    PKT: "+05:00",
    IST: "+05:30 Europe/Dublin Asia/Jerusalem",
    NPT: "+05:45",
    "ICT WIB": "+07:00",
    "SGT HKT AWST PHT MYT": "+08:00",
    "JST KST": "+09:00",
    ACST: "+09:30",
    AEST: "+10:00",
    ACDT: "+10:30",
    AEDT: "+11:00",
    NZST: "+12:00",
    NZDT: "+13:00",
    NDT: "-02:30",
    "BRT ART ADT": "-03:00",
    NST: "-03:30",
    AST: "-04:00 Asia/Riyadh Asia/Qatar Asia/Baghdad",
    EDT: "-04:00",
    "EST CDT COT": "-05:00",
    CST: "-06:00 Asia/Shanghai Asia/Taipei America/Havana",
    MDT: "-06:00",
    "MST PDT": "-07:00",
    "PST AKDT": "-08:00",
    AKST: "-09:00",
    HST: "-10:00",
    "ET EASTERN": "America/New_York",
    "CT CENTRAL": "America/Chicago",
    "MT MOUNTAIN": "America/Denver",
    "PT PACIFIC": "America/Los_Angeles",
  }).flatMap(([names, zones]) => names.split(" ").map((name) => [name, zones.split(" ")] as const)),
);
const LONG_NAMES: [RegExp, string][] = [
  [/^central europe/i, "Europe/Berlin"],
  [/^eastern europe/i, "Europe/Athens"],
  [/^(?:british|uk)\b/i, "Europe/London"],
  [/^australian eastern standard/i, "+10:00"],
  [/^australian eastern/i, "Australia/Sydney"],
  [/^korea/i, "Asia/Seoul"],
  [/^india/i, "Asia/Kolkata"],
  [/^japan/i, "Asia/Tokyo"],
  [/^(?:china|beijing)/i, "Asia/Shanghai"],
  [/^(?:coordinated universal|greenwich)/i, "UTC"],
];

/** The zone that `text` opens with, as a name for Temporal (which may still reject it), and its length in the text. */
export function readZone(text: string, here: Temporal.ZonedDateTime): { zone: string; length: number } | undefined {
  const offset = /^(?:(?:UTC|GMT) ?([+−-]) ?|([+−-]))(\d\d?)(?::?(\d\d))?\b/i.exec(text);
  if (offset) {
    const [{ length }, namedSign, bareSign, hours = "", minutes = "00"] = offset;
    return { zone: `${(namedSign ?? bareSign) === "+" ? "+" : "-"}${hours.padStart(2, "0")}:${minutes}`, length };
  }
  const region = /^[a-z]+(?:\/[a-z][\w+-]*){1,2}/i.exec(text)?.[0];
  if (region) return { zone: region, length: region.length };

  const word = /^\w+/.exec(text)?.[0] ?? "";
  const meanings = ABBREVIATIONS.get(word.toUpperCase());
  const zone =
    LONG_NAMES.find(([name]) => name.test(text))?.[1] ??
    meanings?.find((meaning) => meaning === here.timeZoneId) ??
    meanings?.[0];
  return zone ? { zone, length: word.length } : undefined;
}
