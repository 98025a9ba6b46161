"""Regenerate the derivations, the catalogue page and the images: ``python -m derivations``."""

from derivations.scripts import catalogue, pictures, study
from derivations.scripts.pages import OUTPUT_DIRECTORY, REPOSITORY_ROOT, render_pages

pages = {**render_pages(), REPOSITORY_ROOT / "docs/catalogue.md": catalogue.build_page()}
for path, content in pages.items():
    path.write_text(content, encoding="utf-8", newline="\n")
for relative_path, figure in study.plot_figures().items():
    pictures.save_figure(figure, OUTPUT_DIRECTORY / relative_path)
pictures.save_figure(pictures.plot_example_fit(), REPOSITORY_ROOT / "docs/images/fit.png")
pictures.save_derivation_image(REPOSITORY_ROOT / "docs/images/derivation.png")
