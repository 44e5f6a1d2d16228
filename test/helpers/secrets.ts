import fc from 'fast-check';

export const PROSE =
  'Thank you for waiting. I have looked at your account, and the parcel left our store on Monday, so it should be with you soon.';

/** Published test numbers, and made-up keys that are put together here so that no scanner takes them for real ones. */
export const SECRETS = {
  card: ['4111 1111 1111 1111', '5555555555554444', '3782-822463-10005', '6011.1111.1111.1117', '4222222222222'],
  email: ['jane.doe@example.com', "o'brien+shop@mail.example.co.uk", 'josé_garcía@bücher.example'],
  ssn: ['078-05-1120', '219 09 9999'],
  iban: [
    'DE89 3704 0044 0532 0130 00',
    'GB82WEST12345698765432',
    'MT84 MALT 0110 0001 2345 MTLC AST0 01S',
    'no9386011117947',
  ],
  api_key: [
    `sk-proj-${'Zq7_x-Yw'.repeat(6)}`,
    `sk-${'T3Blbk9a'.repeat(6)}`,
    `AKIA${'Q7ZX'.repeat(4)}`,
    `ghp_${'r8Kq2M'.repeat(6)}`,
    `xoxb-${'9182-Lm'.repeat(4)}`,
    `sk_live_${'Hq72Vb'.repeat(4)}`,
    `AIza${'Sy-9d_B'.repeat(5)}`,
  ],
};

const WORDS = [
  'the',
  'refund',
  'order 4417',
  'order',
  'café',
  '顧客の注文',
  '😀',
  'is',
  '"late"',
  'v2.1',
  '$19.99',
  'a@b',
  'line\nbreak',
  'C:\\dir',
];

/** Words and secrets, with what people put between them. */
export const secretTexts = fc
  .array(
    fc.tuple(
      fc.oneof(
        { weight: 3, arbitrary: fc.constantFrom(...WORDS) },
        { weight: 1, arbitrary: fc.constantFrom(...Object.values(SECRETS).flat()) },
      ),
      fc.constantFrom(' and ', ', ', '. ', '\n', ': ', ' (', ') '),
    ),
    { minLength: 1, maxLength: 14 },
  )
  .chain((pairs) => fc.constantFrom(pairs.flat().join(''), pairs.flat().slice(0, -1).join('')));
