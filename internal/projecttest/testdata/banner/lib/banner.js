module.exports = (text) => `** ${text} **`;
