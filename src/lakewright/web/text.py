"""Streamlit reads most text as Markdown. Whatever may hold data goes through here, and stays text."""

from __future__ import annotations

import html

import streamlit as st


def plain(text: object, style: str = "") -> None:
    st.html(f'<div style="white-space: pre-wrap; {style}">{html.escape(str(text))}</div>')


def strong(text: object) -> None:
    plain(text, "font-weight: 600; font-size: 1.1rem")


def quiet(text: object) -> None:
    plain(text, "color: #64748b; font-size: 0.9rem")


def error(text: object) -> None:
    _box(text, "alert", "#fef2f2", "#991b1b")


def warning(text: object) -> None:
    _box(text, "note", "#fffbeb", "#854d0e")


def question(text: object) -> None:
    _box(text, "note", "#eff6ff", "#1e40af")


def success(text: object) -> None:
    _box(text, "status", "#f0fdf4", "#166534")


def _box(text: object, role: str, back: str, ink: str) -> None:
    style = f"white-space: pre-wrap; padding: .7rem 1rem; border-radius: .5rem; background: {back}; color: {ink}"
    st.html(f'<div role="{role}" style="{style}">{html.escape(str(text))}</div>')
