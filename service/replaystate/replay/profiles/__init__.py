"""What each target needs, and how it words its rejections, as data."""
