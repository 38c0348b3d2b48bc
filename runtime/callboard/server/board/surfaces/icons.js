// The icons of the A2UI basic catalog, as SVG paths on a 24 by 24 grid.

/** @type {(x: number, y: number, r: number) => string} */
const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const CIRCLE = circle(12, 12, 9);
const SLASH = "M4 4l16 16";
const BELL = "M4 17h16l-2-3v-4a6 6 0 0 0-12 0v4zM10 20h4";
const CALENDAR = "M4 6h16v14H4zM4 10h16M8 3v4M16 3v4";
const EYE = `M2 12q10-13 20 0q-10 13-20 0z${circle(12, 12, 2.5)}`;
const HEART = "M12 20l-7.5-7.5a4.8 4.8 0 0 1 7.5-6a4.8 4.8 0 0 1 7.5 6z";
const PHONE = "M4 4h4l2 5-2.5 2q2 3.5 5.5 5.5l2-2.5 5 2v4Q5 20 4 4z";
const SPEAKER = "M4 9h3l5-4v14l-5-4H4z";
const STAR = "M12 3l2.7 6 6.3.6-4.8 4.3 1.4 6.3-5.6-3.3-5.6 3.3 1.4-6.3L3 9.6 9.3 9z";

export const ICONS = {
  accountCircle: `${CIRCLE}${circle(12, 10, 3)}M6 18.5q6-5 12 0`,
  add: "M12 5v14M5 12h14",
  arrowBack: "M19 12H5M11 6l-6 6 6 6",
  arrowForward: "M5 12h14M13 6l6 6-6 6",
  attachFile: "M17 7v9a5 5 0 0 1-10 0V6a3.3 3.3 0 0 1 6.6 0v10a1.6 1.6 0 0 1-3.2 0V8",
  calendarToday: CALENDAR,
  call: PHONE,
  camera: `M3 7h4l2-3h6l2 3h4v12H3z${circle(12, 12.5, 3.5)}`,
  check: "M5 13l4 4L19 7",
  close: "M6 6l12 12M18 6L6 18",
  delete: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  edit: "M4 20v-4L16 4l4 4L8 20zM13 7l4 4",
  error: `${CIRCLE}M12 7v6M12 16.5v.1`,
  event: `${CALENDAR}M14 14h2v2h-2z`,
  fastForward: "M3 6l9 6-9 6zM12 6l9 6-9 6z",
  favorite: HEART,
  favoriteOff: HEART,
  folder: "M3 5h6l2 3h10v11H3z",
  help: `${CIRCLE}M9.5 9.5a2.5 2.5 0 1 1 3.5 2.3q-1 .5-1 1.7M12 17v.1`,
  home: "M4 11l8-7 8 7v9h-5v-6H9v6H4z",
  info: `${CIRCLE}M12 11v6M12 7.5v.1`,
  locationOn: `M12 21q-7-7-7-11a7 7 0 0 1 14 0q0 4-7 11z${circle(12, 10, 2.5)}`,
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  lockOpen: "M5 11h14v9H5zM8 11V7a4 4 0 0 1 8-1",
  mail: "M3 5h18v14H3zM3 6l9 7 9-7",
  menu: "M4 6h16M4 12h16M4 18h16",
  moreHoriz: circle(5, 12, 1) + circle(12, 12, 1) + circle(19, 12, 1),
  moreVert: circle(12, 5, 1) + circle(12, 12, 1) + circle(12, 19, 1),
  notifications: BELL,
  notificationsOff: BELL + SLASH,
  pause: "M8 5v14M16 5v14",
  payment: "M3 5h18v14H3zM3 10h18M7 15h3",
  person: `${circle(12, 8, 4)}M4 20q1-5 8-5t8 5z`,
  phone: PHONE,
  photo: `M4 4h16v16H4zM4 17l5-5 4 4 2-2 5 4${circle(15, 9, 1.2)}`,
  play: "M7 4l12 8-12 8z",
  print: "M7 8V3h10v5M7 17H3V8h18v9h-4M7 13h10v8H7z",
  refresh: "M19.5 14a7.8 7.8 0 1 1-1.5-7l2 2M20 4v5h-5",
  rewind: "M21 6l-9 6 9 6zM12 6l-9 6 9 6z",
  search: `${circle(10, 10, 6)}M15 15l5 5`,
  send: "M4 4l17 8-17 8 3-8zM7 12h6",
  settings: `M4 7h8M17 7h3M4 17h3M12 17h8${circle(14.5, 7, 2.5)}${circle(9.5, 17, 2.5)}`,
  share: `${circle(6, 12, 2.5)}${circle(18, 5, 2.5)}${circle(18, 19, 2.5)}M8.5 10.5l7-4M8.5 13.5l7 4`,
  shoppingCart: `M2 4h3l3 11h10l3-8H6${circle(9, 19.5, 1)}${circle(17, 19.5, 1)}`,
  skipNext: "M5 5l10 7-10 7zM19 5v14",
  skipPrevious: "M19 5L9 12l10 7zM5 5v14",
  star: STAR,
  starHalf: `${STAR}M12 3v14M10.5 8v9M9 10v8M7.5 10v3`,
  starOff: STAR,
  stop: "M6 6h12v12H6z",
  upload: "M12 16V5M7 9l5-5 5 5M5 20h14",
  visibility: EYE,
  visibilityOff: EYE + SLASH,
  volumeDown: `${SPEAKER}M15.5 9q2 3 0 6`,
  volumeMute: SPEAKER,
  volumeOff: `${SPEAKER}M16 9l5 6M21 9l-5 6`,
  volumeUp: `${SPEAKER}M15.5 9q2 3 0 6M18.5 6q4.5 6 0 12`,
  warning: "M12 3l10 17H2zM12 9v5M12 17v.1",
};
