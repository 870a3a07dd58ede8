//! Draws a map, and turns the pointer and the keys into a view, a region or an id.

use std::rc::Rc;

use ckptscope::array::Id;
use ckptscope::engine::queries::map::{Mapped, Marks};
use ckptscope::job::map::{Density, Point, Window};
use ckptscope::text;
use wasm_bindgen::{Clamped, JsCast};
use web_sys::{CanvasRenderingContext2d, Element, HtmlCanvasElement, ImageData};
use yew::prelude::*;

use super::palette::{self, Palette};
use super::{FACTOR, centre, scaled};
use crate::app::widgets;

/// The pixels across on which points are drawn.
const PIXELS: f64 = 1800.0;
/// As a share of the view: how near a point is pointed at, and how far a click may move.
const NEAR: f64 = 0.015;
/// How many marks have their names beside them.
const MOST_NAMED: usize = 5;

/// A place on the canvas, as shares of its width and height from the bottom left.
type Share = [f64; 2];

#[derive(Properties)]
pub struct Props {
    pub mapped: Rc<Mapped>,
    pub marks: Option<Rc<Marks>>,
    pub region: Option<Window>,
    pub on_view: Callback<Window>,
    pub on_region: Callback<Window>,
    pub on_point: Callback<Id>,
}

/// The callbacks hold the route, so new ones always count.
impl PartialEq for Props {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.mapped, &other.mapped) && self.on_view == other.on_view
    }
}

fn share_of(window: Window, place: [f64; 2]) -> Share {
    [0, 1].map(|axis| (place[axis] - window[axis][0]) / (window[axis][1] - window[axis][0]))
}

fn place_at(window: Window, share: Share) -> [f64; 2] {
    [0, 1].map(|axis| window[axis][0] + share[axis] * (window[axis][1] - window[axis][0]))
}

fn between(a: [f64; 2], b: [f64; 2]) -> Window {
    [0, 1].map(|axis| [a[axis].min(b[axis]), a[axis].max(b[axis])])
}

fn distance(a: Share, b: Share) -> f64 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

fn locate(event: &MouseEvent) -> Share {
    let frame = event.target_unchecked_into::<Element>().get_bounding_client_rect();
    let across = (f64::from(event.client_x()) - frame.left()) / frame.width();
    [across, (frame.bottom() - f64::from(event.client_y())) / frame.height()]
        .map(|share| share.clamp(0.0, 1.0))
}

#[component]
pub fn MapCanvas(Props { mapped, marks, region, on_view, on_region, on_point }: &Props) -> Html {
    let canvas = use_node_ref();
    let cursor = use_state_eq(|| None::<Share>);
    let anchor = use_state_eq(|| None::<Share>);
    let palette = use_memo(Rc::as_ptr(mapped), |_| (Palette::of(&mapped.drawing), mapped.clone()));
    // A selection takes some of the height.
    use_effect_with((Rc::as_ptr(mapped), region.is_some()), {
        let (canvas, palette) = (canvas.clone(), palette.clone());
        move |_| _ = paint(&canvas, &palette.1, &palette.0)
    });
    let palette = &palette.0;
    let drawing = &mapped.drawing;
    let window = drawing.window;
    let marked = || marks.iter().flat_map(|marks| marks.ids.iter().chain(&marks.neighbours));
    let pointed = cursor.and_then(|cursor| {
        let points = drawing
            .points
            .iter()
            .chain(marked())
            .map(|point| (distance(share_of(window, point.place), cursor), point));
        points
            .filter(|(distance, _)| *distance < NEAR)
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, point)| point)
    });
    let name = |point: &Point| {
        text::join(
            point
                .id
                .iter()
                .map(|id| mapped.id_kind.spell(id))
                .chain(Some(point.label.clone()).filter(|label| !label.is_empty())),
        )
    };
    let readout = match (pointed, cursor.zip(drawing.density.as_ref())) {
        (Some(point), _) => Some(text::join([name(point)].into_iter().chain(palette.describe(point.colour)))),
        (None, Some((cursor, density))) => {
            let cell = cell_at(density, cursor);
            let colour = palette.describe(density.colours.get(cell).copied());
            Some(text::join([text::counted(density.counts[cell], "row")].into_iter().chain(colour)))
        }
        (None, None) => None,
    };

    let onpointermove = widgets::setter(&cursor).reform(|event: PointerEvent| Some(locate(&event)));
    let onpointerleave = widgets::setter(&cursor).reform(|_| None);
    let onpointerdown = widgets::setter(&anchor).reform(|event: PointerEvent| {
        _ = event.target_unchecked_into::<Element>().set_pointer_capture(event.pointer_id());
        (event.button() == 0).then(|| locate(&event))
    });
    let onpointerup = {
        let (anchor, on_view, on_region, on_point) =
            (anchor.clone(), on_view.clone(), on_region.clone(), on_point.clone());
        let pointed = pointed.and_then(|point| point.id.clone());
        let is_density = drawing.density.is_some();
        move |event: PointerEvent| {
            let to = locate(&event);
            match (*anchor, &pointed) {
                (Some(from), _) if distance(from, to) > NEAR => {
                    on_region.emit(between(place_at(window, from), place_at(window, to)))
                }
                (Some(_), Some(id)) => on_point.emit(id.clone()),
                (Some(_), None) if is_density => {
                    on_view.emit(scaled(window, place_at(window, to), 1.0 / FACTOR))
                }
                _ => {}
            }
            anchor.set(None);
        }
    };
    let on_view = on_view.clone();
    let onkeydown = move |event: KeyboardEvent| {
        let moved = |to: Share| scaled(window, place_at(window, to), 1.0);
        on_view.emit(match event.key().as_str() {
            "ArrowLeft" => moved([0.25, 0.5]),
            "ArrowRight" => moved([0.75, 0.5]),
            "ArrowDown" => moved([0.5, 0.25]),
            "ArrowUp" => moved([0.5, 0.75]),
            "Enter" | "+" if !event.ctrl_key() => scaled(window, centre(window), 1.0 / FACTOR),
            "-" if !event.ctrl_key() => scaled(window, centre(window), FACTOR),
            _ => return,
        });
        event.prevent_default();
    };

    let selected = region.map(|[[left, right], [bottom, top]]| {
        between(share_of(window, [left, bottom]), share_of(window, [right, top]))
    });
    let frame = anchor.zip(*cursor).map(|(from, to)| between(from, to)).or(selected).map(|[[left, right], [bottom, top]]| {
        let [left, bottom, width, height] = [left, bottom, right - left, top - bottom].map(|share| 100.0 * share);
        html! { <div class="frame" style={format!("left:{left:.3}%;bottom:{bottom:.3}%;width:{width:.3}%;height:{height:.3}%")} /> }
    });
    let mark = |class: &'static str, point: &Point, is_named: bool| {
        let [left, bottom] = share_of(window, point.place).map(|share| 100.0 * share);
        let class = classes!("mark", class, (left > 70.0).then_some("flipped"));
        html! {
            <div {class} role="img" aria-label={text::printable(&name(point)).into_owned()} style={format!("left:{left:.3}%;bottom:{bottom:.3}%")}>
                if is_named { <span>{ widgets::name(&name(point)) }</span> }
            </div>
        }
    };
    let ticks = |axis: usize| {
        let digits = 3
            + (window[axis][1].abs() / (window[axis][1] - window[axis][0])).log10().clamp(0.0, 12.0) as usize;
        let [low, high] = window[axis].map(|end| html! { <span>{ text::rounded(end, digits) }</span> });
        html! { <div class={["ticks across", "ticks down"][axis]}>{ low }<span>{ ["pc1", "pc2"][axis] }</span>{ high }</div> }
    };
    let hint = match drawing.density {
        Some(_) => {
            "Stronger colour is more rows. Click to zoom in until they are points; drag to select. Keys: arrows, + and −."
        }
        None => "Click a point to mark it and its neighbours; drag to select. Keys: arrows, + and −.",
    };
    html! {
        <>
            <div class={classes!("map", region.map(|_| "short"))}>
                { ticks(1) }
                <div class="blocks" tabindex="0" role="application" aria-label="Map" {onkeydown}>
                    <canvas ref={canvas} class={drawing.density.is_none().then_some("points")} {onpointermove} {onpointerleave} {onpointerdown} {onpointerup} />
                    <div class="marks">
                        { for marks.iter().flat_map(|marks| &marks.neighbours).map(|point| mark("neighbour", point, false)) }
                        { for marks.iter().flat_map(|marks| marks.ids.iter().enumerate()).map(|(number, point)| mark("sought", point, number < MOST_NAMED)) }
                        { widgets::maybe(pointed.map(|point| mark("pointed", point, true))) }
                        { widgets::maybe(frame) }
                    </div>
                </div>
                { ticks(0) }
                <ul class="key" aria-label="Legend" tabindex="0">
                    { palette.legend() }
                    if let Some(marks) = marks.as_ref().filter(|marks| !marks.neighbours.is_empty()) {
                        <li class="heading">{ "Nearest by cosine, in all dimensions" }</li>
                        { for marks.neighbours.iter().map(|point| html! { <li><span class="mark neighbour" />{ widgets::name(&name(point)) }</li> }) }
                    }
                </ul>
            </div>
            <p class="readout" aria-live="polite">{ readout.map_or_else(|| html! { <span class="muted">{ hint }</span> }, |readout| widgets::name(&readout)) }</p>
        </>
    }
}

fn cell_at(density: &Density, share: Share) -> usize {
    let size = [density.columns, density.counts.len() / density.columns];
    let [column, line] = [0, 1].map(|axis| ((share[axis] * size[axis] as f64) as usize).min(size[axis] - 1));
    line * size[0] + column
}

fn paint(canvas: &NodeRef, Mapped { drawing, .. }: &Mapped, palette: &Palette) -> Option<()> {
    let canvas = canvas.cast::<HtmlCanvasElement>()?;
    let context: CanvasRenderingContext2d = canvas.get_context("2d").ok()??.unchecked_into();
    if let Some(density) = &drawing.density {
        /// How much of a cell's colour shows for one row. The rest grows with the logarithm of their number.
        const FAINTEST: f64 = 0.4;
        let most = (density.counts.iter().copied().max()?.max(2) as f64).ln();
        let pixel = |cell: usize| {
            let [red, green, blue] = palette.rgb(density.colours.get(cell).copied());
            let strength = FAINTEST + (1.0 - FAINTEST) * (density.counts[cell] as f64).ln() / most;
            [red, green, blue, if density.counts[cell] == 0 { 0 } else { (255.0 * strength) as u8 }]
        };
        let lines = (0..density.counts.len()).step_by(density.columns).rev();
        let pixels: Vec<u8> =
            lines.flat_map(|first| first..first + density.columns).flat_map(pixel).collect();
        let image = ImageData::new_with_u8_clamped_array(Clamped(&pixels), density.columns as u32).ok()?;
        canvas.set_width(image.width());
        canvas.set_height(image.height());
        return context.put_image_data(&image, 0.0, 0.0).ok();
    }
    // The canvas has the shape of its box, so that points are round.
    let size =
        [PIXELS, PIXELS * f64::from(canvas.client_height().max(1)) / f64::from(canvas.client_width().max(1))];
    canvas.set_width(size[0] as u32);
    canvas.set_height(size[1] as u32);
    context.set_global_alpha(0.8);
    let radius = if drawing.points.len() > 500 { 4.0 } else { 7.0 };
    for point in &drawing.points {
        let [across, up] = share_of(drawing.window, point.place);
        context.set_fill_style_str(&palette::css(palette.rgb(point.colour)));
        context.begin_path();
        context.arc(across * size[0], (1.0 - up) * size[1], radius, 0.0, std::f64::consts::TAU).ok()?;
        context.fill();
    }
    Some(())
}
