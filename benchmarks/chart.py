"""A panel of bars for each workload, as SVG. A bar is the median, and its line the range."""

from statistics import median

ROW, LEFT, LONGEST, WIDTH = 19, 130, 420, 620


def bars(results: dict[str, dict[str, list[float]]], ours: str) -> str:
    parts, y = [], 8
    for title, scores in results.items():
        scale = LONGEST / max(map(max, scores.values()))
        parts.append(f'<text x="10" y="{y + 14}" font-weight="bold">{title}</text>')
        for engine, each in scores.items():
            y += ROW
            low, middle, high = (scale * pick(each) for pick in (min, median, max))
            colour = "#1f6feb" if engine == ours else "#b6bec8"
            parts += [
                f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{engine}</text>',
                f'<rect x="{LEFT}" y="{y + 2}" width="{middle:.1f}" height="14" fill="{colour}"/>',
                f'<path d="M{LEFT + low:.1f} {y + 9}H{LEFT + high:.1f}" stroke="#222"/>',
                f'<text x="{LEFT + high + 6:.1f}" y="{y + 13}">{median(each):.4g}</text>',
            ]
        y += ROW + 10
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
    head += (
        'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="#fff"/>'
    )
    return "\n".join([head, *parts, "</svg>\n"])
