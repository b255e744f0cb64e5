"""Results as terminal text, notebook HTML, figures and pages."""
